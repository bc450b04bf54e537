#include "engine/step_cache.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <ctime>
#include <fstream>

namespace km {
namespace {

// The first entry that holds for `step`. Otherwise `reason` says why none does.
std::optional<RecordEntry> matching_entry(std::vector<Fields> entries, const Step& step,
                                          const BlobStore& blobs, FootprintChecker& checker,
                                          std::string& reason) {
  for (Fields& fields : entries) {
    RecordEntry entry = decode_entry(std::move(fields));
    if (entry.result.declined ? !step.trial : entry.result.outputs.size() != step.outputs.size())
      continue;
    std::string miss = checker.difference(step, entry.footprint);
    if (miss.empty() && !blobs.contains_all(entry.result.outputs)) {
      miss = "its output was evicted or damaged";
    }
    if (miss.empty()) return entry;
    // A result for another SDK explains less than one for this.
    if (reason.empty() || reason.starts_with(kOtherMount)) reason = miss;
  }
  return std::nullopt;
}

struct StoredFile {
  std::pair<time_t, long> used;
  uint64_t bytes = 0;
  std::string path;
  auto operator<=>(const StoredFile&) const = default;
};

// A young temporary file has a writer. An old one is what a killed build left.
bool is_abandoned(const struct stat& info) {
  return info.st_mtim.tv_sec + 3600 < std::time(nullptr);
}

// With `sweep`, deletes abandoned files on the way.
std::vector<StoredFile> stored_files(const fs::path& dir, bool sweep = false) {
  std::vector<StoredFile> files;
  for (const std::string& name : list_files(dir)) {
    const std::string path = dir.native() + "/" + name;
    struct stat info{};
    if (stat(path.c_str(), &info) != 0) continue;
    if (has(name, ".tmp-")) {
      if (sweep && is_abandoned(info)) unlink(path.c_str());
      continue;
    }
    files.push_back(
        {{info.st_mtim.tv_sec, info.st_mtim.tv_nsec}, static_cast<uint64_t>(info.st_size), path});
  }
  return files;
}

uint64_t size_of(const std::vector<StoredFile>& files) {
  uint64_t total = 0;
  for (const StoredFile& file : files) total += file.bytes;
  return total;
}

}  // namespace

StepCache::StepCache(const fs::path& root)
    : dir_(root / kCacheLayout), blobs_(dir_ / "blobs"), digests_(dir_ / "digests") {}

Record StepCache::record(const std::string& digest) const {
  return decode_record(try_read_file(sharded(dir_ / "records", digest)).value_or(""), digest);
}

Lookup StepCache::find(const Step& step, const StepKey& key, FootprintChecker& checker) const {
  std::string reason;
  const fs::path file = sharded(dir_ / "records", key.digest);
  auto entry = matching_entry(decode_entries(try_read_file(file).value_or(""), key.digest), step,
                              blobs_, checker, reason);
  if (!entry) return {.miss = reason};
  touch(file);
  return {std::move(entry->result), {}, std::move(entry->footprint)};
}

Lookup StepCache::adopt(const Record& record, const Step& step, const StepKey& key,
                        FootprintChecker& checker) const {
  std::string reason;
  auto entry = matching_entry(record.entries, step, blobs_, checker, reason);
  if (!entry) return {.miss = reason};
  store(key, entry->result, entry->footprint);
  return {std::move(entry->result), {}, std::move(entry->footprint)};
}

void StepCache::store(const StepKey& key, const StepResult& result,
                      const Footprint& footprint) const {
  Record known = record(key.digest);
  known.key = key.fields;
  known.add(encode_entry({result, footprint}));
  write_file(sharded(dir_ / "records", key.digest), known.encode());
}

std::string StepCache::change_since(const std::string& digest, const Step& step, const StepKey& key,
                                    FootprintChecker& checker) const {
  const Record last = record(digest);
  if (last.entries.empty()) return "its last result is not in the cache";
  const RecordEntry newest = decode_entry(last.entries[0]);
  // An edit also changes arguments, such as a version stamp, but the edit is the cause.
  const std::string edit = checker.difference(step, newest.footprint);
  const std::string change = describe_change(last.key, key.fields);
  return edit.empty() || edit.starts_with(kOtherMount) ? change : edit + "; " + change;
}

CacheUsage StepCache::usage() const {
  CacheUsage usage{.bytes = size_of(stored_files(summary_dir()))};
  for (const auto& [leaf, count] :
       {std::pair{"records", &usage.records}, {"blobs", &usage.blobs}}) {
    for (const StoredFile& file : stored_files(dir_ / leaf)) {
      usage.bytes += file.bytes;
      ++*count;
    }
  }
  return usage;
}

uint64_t StepCache::trim(uint64_t limit) const {
  if (!is_dir(dir_)) return 0;
  std::vector<StoredFile> files = stored_files(dir_ / "records", true);
  append(files, stored_files(dir_ / "blobs", true));
  const std::vector<StoredFile> summaries = stored_files(summary_dir(), true);
  std::vector<StoredFile> notes = stored_files(history_dir(), true);
  append(notes, stored_files(dir_ / "digests", true));
  const uint64_t total = size_of(files) + size_of(summaries);
  uint64_t freed = 0;
  const auto drop = [&](const StoredFile& file) {
    if (unlink(file.path.c_str()) == 0) freed += file.bytes;
  };
  if (total > limit) {
    // A summary leaves the steps behind it looking unused. Without, the next build marks them.
    std::ranges::for_each(summaries, drop);
    std::sort(files.begin(), files.end());
    // Headroom, so that the next build need not trim again.
    const uint64_t goal = limit - limit / 10;
    for (auto file = files.begin(); file != files.end() && total - freed > goal; ++file)
      drop(*file);
  }
  // These decide no result, and are held to a twentieth of the limit on top of it.
  std::sort(notes.begin(), notes.end());
  uint64_t left = size_of(notes);
  for (auto note = notes.begin(); left > limit / 20; left -= note++->bytes)
    unlink(note->path.c_str());
  // Not write_file: trimming must work on a full disk, and a note cut short matches no limit.
  const fs::path trimmed = dir_ / "trimmed";
  if (limit == 0) {
    unlink(trimmed.c_str());
  } else {
    std::ofstream(trimmed) << limit << '\n';
  }
  return freed;
}

bool StepCache::trimmed_to(uint64_t limit) const {
  return try_read_file(dir_ / "trimmed") == fmt::format("{}\n", limit);
}

}  // namespace km

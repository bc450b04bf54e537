#include "engine/step_cache.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <ctime>

namespace km {
namespace {

// The first entry that holds for `step`. Otherwise `reason` says why none does.
std::optional<RecordEntry> matching_entry(const Record& record, const Step& step,
                                          const BlobStore& blobs, FootprintChecker& checker,
                                          std::string& reason) {
  for (const Fields& fields : record.entries) {
    RecordEntry entry = decode_entry(fields);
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

std::vector<StoredFile> stored_files(const fs::path& dir) {
  std::vector<StoredFile> files;
  for (const std::string& name : list_files(dir)) {
    const std::string path = dir / name;
    struct stat info{};
    if (stat(path.c_str(), &info) != 0) continue;
    // A young temporary file has a writer; an old one is litter, and goes first.
    if (has(name, ".tmp-") && info.st_mtim.tv_sec + 3600 > std::time(nullptr)) continue;
    files.push_back(
        {{info.st_mtim.tv_sec, info.st_mtim.tv_nsec}, static_cast<uint64_t>(info.st_size), path});
  }
  return files;
}

}  // namespace

StepCache::StepCache(const fs::path& root)
    : dir_(root / kCacheLayout), blobs_(dir_ / "blobs"), digests_(dir_ / "digests") {}

Record StepCache::record(const std::string& digest) const {
  return decode_record(try_read_file(sharded(dir_ / "records", digest)).value_or(""), digest);
}

Lookup StepCache::find(const Step& step, const StepKey& key, FootprintChecker& checker) const {
  std::string reason;
  auto entry = matching_entry(record(key.digest), step, blobs_, checker, reason);
  if (!entry) return {.miss = reason};
  touch(sharded(dir_ / "records", key.digest));
  return {std::move(entry->result)};
}

Lookup StepCache::adopt(const Record& record, const Step& step, const StepKey& key,
                        FootprintChecker& checker) const {
  std::string reason;
  auto entry = matching_entry(record, step, blobs_, checker, reason);
  if (!entry) return {.miss = reason};
  store(key, entry->result, entry->footprint);
  return {std::move(entry->result)};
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
  CacheUsage usage;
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
  std::vector<StoredFile> files = stored_files(dir_ / "records");
  append(files, stored_files(dir_ / "blobs"));
  uint64_t total = 0;
  for (const StoredFile& file : files) total += file.bytes;
  if (total <= limit) return 0;
  std::sort(files.begin(), files.end());
  // Headroom, so that the next build need not trim again.
  const uint64_t goal = limit - limit / 10;
  uint64_t freed = 0;
  for (const StoredFile& file : files) {
    if (total - freed <= goal) break;
    if (unlink(file.path.c_str()) == 0) freed += file.bytes;
  }
  return freed;
}

}  // namespace km

#include "engine/step_cache.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <ctime>

namespace km {
namespace {

// Room for one result per Torch version, and for going back and forth between branches.
constexpr size_t kResultsPerKey = 24;

// A record is the key's fields, then one "result" field for each result, followed by its own.
struct Entry {
  StepResult result;
  Footprint footprint;
};

void add_pairs(Fields& fields, const char* label, const std::map<std::string, std::string>& pairs) {
  for (const auto& [name, value] : pairs)
    fields.push_back({label, fmt::format("{} {}", value, name)});
}

void add_entry(Fields& fields, const StepResult& result, const Footprint& footprint) {
  fields.push_back({"result", result.log});
  if (result.declined) fields.push_back({"declined", ""});
  for (const std::string& blob : result.outputs) fields.push_back({"blob", blob});
  add_pairs(fields, "file", footprint.files);
  add_pairs(fields, "used", footprint.used_seals);
  add_pairs(fields, "unused", footprint.unused_seals);
  for (const std::string& dir : footprint.dirs) fields.push_back({"dir", dir});
  fields.push_back({"names", footprint.names});
}

bool is_result(const Field& field) { return field.label == "result"; }

Entry parse_entry(Fields::const_iterator field, Fields::const_iterator end) {
  Entry entry{{.log = field->value}};
  while (++field != end) {
    const auto& [label, value] = *field;
    const size_t space = value.find(' ');
    const auto add_pair = [&, &text = value](auto& pairs) {
      pairs.emplace_hint(pairs.end(), text.substr(space + 1), text.substr(0, space));
    };
    if (label == "declined") entry.result.declined = true;
    if (label == "blob") entry.result.outputs.push_back(value);
    if (label == "file") add_pair(entry.footprint.files);
    if (label == "used") add_pair(entry.footprint.used_seals);
    if (label == "unused") add_pair(entry.footprint.unused_seals);
    if (label == "dir") entry.footprint.dirs.push_back(value);
    if (label == "names") entry.footprint.names = value;
  }
  return entry;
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
    : dir_(root / "v1"), blobs_(dir_ / "blobs"), digests_(dir_ / "digests") {}

Lookup StepCache::find(const Step& step, const StepKey& key, FootprintChecker& checker) const {
  const fs::path path = sharded(dir_ / "records", key.digest);
  const Fields record = read_fields(path);
  auto start = std::find_if(record.begin(), record.end(), is_result);
  if (!std::equal(record.begin(), start, key.fields.begin(), key.fields.end())) return {};
  std::string reason;
  while (start != record.end()) {
    const auto end = std::find_if(start + 1, record.end(), is_result);
    Entry entry = parse_entry(std::exchange(start, end), end);
    if (entry.result.declined && !step.trial) continue;
    std::string miss = checker.difference(step, entry.footprint);
    if (miss.empty() && !blobs_.contains_all(entry.result.outputs)) {
      miss = "its output was evicted or damaged";
    }
    if (miss.empty()) {
      touch(path);
      return {std::move(entry.result)};
    }
    // A result for another SDK explains less than one for this.
    if (reason.empty() || reason.starts_with(kOtherMount)) reason = miss;
  }
  return {.miss = reason};
}

void StepCache::store(const StepKey& key, const StepResult& result,
                      const Footprint& footprint) const {
  const fs::path path = sharded(dir_ / "records", key.digest);
  Fields record = key.fields;
  add_entry(record, result, footprint);
  const Fields older = read_fields(path);
  // A record under the wrong name must not lend its results to this key.
  const auto first = std::find_if(older.begin(), older.end(), is_result);
  if (std::equal(older.begin(), first, key.fields.begin(), key.fields.end())) {
    size_t count = 1;
    record.insert(record.end(), first, std::find_if(first, older.end(), [&](const Field& field) {
                    return is_result(field) && ++count > kResultsPerKey;
                  }));
  }
  write_fields(path, record);
}

std::string StepCache::change_since(const std::string& digest, const Step& step, const StepKey& key,
                                    FootprintChecker& checker) const {
  const Fields record = read_fields(sharded(dir_ / "records", digest));
  const auto first = std::find_if(record.begin(), record.end(), is_result);
  if (first == record.end()) return "its last result is not in the cache";
  const Entry newest = parse_entry(first, std::find_if(first + 1, record.end(), is_result));
  // An edit also changes arguments, such as a version stamp, but the edit is the cause.
  const std::string edit = checker.difference(step, newest.footprint);
  const std::string change = describe_change({record.begin(), first}, key.fields);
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

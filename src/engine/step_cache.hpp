// A folder of finished steps, shared by any number of processes.
//
// A record maps a key to its recent results, each with the footprint under which it holds. It is
// renamed into place after its blobs, so a writer that dies leaves spare blobs and never a partial
// result. Records and blobs are both checksummed: damage costs a rerun and cannot change what is
// built.
#pragma once

#include "engine/record.hpp"

namespace km {

// The folder, in a cache, of the files in today's formats.
inline constexpr const char* kCacheLayout = "v1";

struct Lookup {
  std::optional<StepResult> hit;
  // Why not, if the key is known.
  std::string miss;
  Footprint footprint;  // of the hit
};

struct CacheUsage {
  uint64_t bytes = 0;
  size_t records = 0;
  size_t blobs = 0;
};

class StepCache {
 public:
  explicit StepCache(const fs::path& root);

  const BlobStore& blobs() const { return blobs_; }
  void set_blob_source(BlobSource* source) { blobs_.set_source(source); }
  void set_farm(FarmFetch farm) { blobs_.set_farm(std::move(farm)); }
  FileDigests& digests() { return digests_; }
  fs::path scratch_parent() const { return dir_ / "tmp"; }
  fs::path history_dir() const { return dir_ / "history"; }
  fs::path summary_dir() const { return dir_ / "summaries"; }
  // Whoever holds a key's digest in this file is running that step.
  fs::path lock_file() const { return dir_ / "locks"; }

  Lookup find(const Step& step, const StepKey& key, FootprintChecker& checker) const;
  // Looks in a record from elsewhere, and stores the result that holds.
  Lookup adopt(const Record& record, const Step& step, const StepKey& key,
               FootprintChecker& checker) const;
  // Empty if there is none.
  Record record(const std::string& digest) const;
  void store(const StepKey& key, const StepResult& result, const Footprint& footprint) const;
  // In words, how a step differs from when it had the key `digest`.
  std::string change_since(const std::string& digest, const Step& step, const StepKey& key,
                           FootprintChecker& checker) const;

  // Of records, blobs and summaries.
  CacheUsage usage() const;
  // If over `limit`, deletes the least recently used files. Returns the bytes freed.
  uint64_t trim(uint64_t limit) const;
  // Whether the last `trim` had this limit. Trimming looks at every file, which a build that has
  // added none can then spare.
  bool trimmed_to(uint64_t limit) const;

 private:
  fs::path dir_;
  BlobStore blobs_;
  FileDigests digests_;
};

}  // namespace km

// A folder of finished steps, shared by any number of processes.
//
// A record maps a key to its recent results, each with the footprint under which it holds. It is
// renamed into place after its blobs, so a writer that dies leaves spare blobs and never a partial
// result. Records and blobs are both checksummed: damage costs a rerun and cannot change what is
// built.
#pragma once

#include "engine/footprint.hpp"
#include "engine/step_key.hpp"

namespace km {

struct StepResult {
  Strings outputs;  // blobs
  std::string log;
  bool declined = false;  // only a trial finds such a result
};

struct Lookup {
  std::optional<StepResult> hit;
  // Why not, if the key is known.
  std::string miss;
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
  FileDigests& digests() { return digests_; }
  fs::path scratch_parent() const { return dir_ / "tmp"; }
  fs::path history_dir() const { return dir_ / "history"; }
  // Whoever holds a key's digest in this file is running that step.
  fs::path lock_file() const { return dir_ / "locks"; }

  Lookup find(const Step& step, const StepKey& key, FootprintChecker& checker) const;
  void store(const StepKey& key, const StepResult& result, const Footprint& footprint) const;
  // In words, how a step differs from when it had the key `digest`.
  std::string change_since(const std::string& digest, const Step& step, const StepKey& key,
                           FootprintChecker& checker) const;

  CacheUsage usage() const;
  // If over `limit`, deletes the least recently used files. Returns the bytes freed.
  uint64_t trim(uint64_t limit) const;

 private:
  fs::path dir_;
  BlobStore blobs_;
  FileDigests digests_;
};

}  // namespace km

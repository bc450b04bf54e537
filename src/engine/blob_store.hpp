// Files stored, compressed, under the digest of their bytes. Readers take no lock: a blob that is
// damaged or has been evicted is simply absent.
#pragma once

#include "base/files.hpp"

namespace km {

class BlobStore {
 public:
  explicit BlobStore(fs::path dir) : dir_(std::move(dir)) {}

  // Returns the digest.
  std::string put(const fs::path& file) const;
  // Also marks them as recently used. Does not check their content.
  bool contains_all(const Strings& digests) const;
  // These check the content, and delete a damaged blob.
  bool restore(const std::string& digest, const fs::path& to) const;
  std::optional<std::string> read(const std::string& digest) const;

 private:
  bool stream(const std::string& digest, const Sink& sink) const;
  fs::path dir_;
};

// "dir/ab/cdef...", to keep folders small.
fs::path sharded(const fs::path& dir, const std::string& digest);
// Marks a file as recently used. False if it is not there.
bool touch(const fs::path& path);

}  // namespace km

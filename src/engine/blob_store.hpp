// Files stored, compressed, under the digest of their bytes. Readers take no lock: a blob that is
// damaged or has been evicted is simply absent.
#pragma once

#include <memory>

#include "base/files.hpp"

namespace km {

// Where blobs come from that are not on this disk. Thread-safe.
class BlobSource {
 public:
  virtual ~BlobSource() = default;
  // False once fetching it has failed.
  virtual bool promises(const std::string& digest) = 0;
  // Has the store `receive` each that it can get.
  virtual void fetch(const Strings& digests) = 0;
};

class BlobStore {
 public:
  explicit BlobStore(fs::path dir) : dir_(std::move(dir)) {}

  void set_source(BlobSource* source) { source_ = source; }

  // Returns the digest.
  std::string put(const fs::path& file) const;
  // Here, or promised by the source. Marks them as recently used, and does not check their content.
  bool contains_all(const Strings& digests) const;
  // These check the content, and delete a damaged blob.
  bool restore(const std::string& digest, const fs::path& to) const;
  std::optional<std::string> read(const std::string& digest) const;
  bool check(const std::string& digest) const;
  // Fetches those that are missing side by side, where `restore` would take one at a time.
  void prefetch(const Strings& digests) const;

  // A blob as it is stored. Null unless it is here and sound.
  std::unique_ptr<MappedFile> packed(const std::string& digest) const;
  // Stores the packed bytes that `produce` gives. False if it fails or they are another blob's.
  bool receive(const std::string& digest, const std::function<bool(const Sink&)>& produce) const;

 private:
  bool stream(const std::string& digest, const Sink& sink) const;
  fs::path dir_;
  BlobSource* source_ = nullptr;
};

// "dir/ab/cdef...", to keep folders small.
fs::path sharded(const fs::path& dir, const std::string& digest);
// Marks a file as recently used. False if it is not there.
bool touch(const fs::path& path);

}  // namespace km

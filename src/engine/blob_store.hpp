// Files stored, compressed, under the digest of their bytes. Readers take no lock: a blob that is
// damaged or has been evicted is simply absent.
//
// A blob that was made on a farm is only noted, with its size. It counts as present, in later
// builds too, until it is needed here and cannot be fetched.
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

// Stores each of these noted blobs that it can get. Thread-safe.
using FarmFetch = std::function<void(const Strings& digests)>;

class BlobStore {
 public:
  explicit BlobStore(fs::path dir) : dir_(std::move(dir)) {}

  void set_source(BlobSource* source) { source_ = source; }
  void set_farm(FarmFetch farm) { farm_ = std::move(farm); }

  // Returns the digest.
  std::string put(const fs::path& file) const;
  void note_on_farm(const std::string& digest, uint64_t size) const;
  std::optional<uint64_t> size_on_farm(const std::string& digest) const;
  // Fetches nothing for a noted one. Nothing if it is lost.
  std::optional<uint64_t> size_of(const std::string& digest) const;
  // Here, noted, or promised by the source. Marks them as recently used, and does not check their
  // content.
  bool contains_all(const Strings& digests) const;
  // These check the content, and delete a damaged blob.
  bool restore(const std::string& digest, const fs::path& to) const;
  std::optional<std::string> read(const std::string& digest) const;
  bool check(const std::string& digest) const;
  // Fetches those that are missing side by side, where `restore` would take one at a time.
  void prefetch(const Strings& digests) const;

  // A blob as it is stored. Null unless it is sound, and here or on the farm.
  std::unique_ptr<MappedFile> packed(const std::string& digest) const;
  // Stores the packed bytes that `produce` gives. False if it fails or they are another blob's.
  bool receive(const std::string& digest, const std::function<bool(const Sink&)>& produce) const;

 private:
  bool stream(const std::string& digest, const Sink& sink) const;
  fs::path note_path(const std::string& digest) const;
  void fetch_noted(const Strings& digests) const;

  fs::path dir_;
  BlobSource* source_ = nullptr;
  FarmFetch farm_;
};

// "dir/ab/cdef...", to keep folders small.
fs::path sharded(const fs::path& dir, const std::string& digest);
// Marks a file as recently used. False if it is not there.
bool touch(const fs::path& path);

}  // namespace km

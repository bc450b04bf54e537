// The farm's store of blobs, which it names by their digests.
#pragma once

#include <condition_variable>

#include "farm/client.hpp"

namespace km::farm {

struct Digest {
  std::string hash;
  uint64_t size = 0;

  static Digest of(std::string_view bytes);
  // Throws an Error unless it is of SHA-256.
  static Digest read(const Message& message);
  Encoder encoded() const { return Encoder().text(1, hash).number(2, size); }
};

struct Blob {
  Digest digest;
  std::string text;
  // If set, gives the file that holds it. Called only if the farm lacks it.
  std::function<fs::path()> file;

  static Blob of(std::string text) { return {Digest::of(text), std::move(text)}; }
};

// Thread-safe. Each call throws an Error if it fails.
class Cas {
 public:
  // Processes that share `lock_file` send a large blob only once between them.
  Cas(Client& client, fs::path lock_file) : client_(client), lock_file_(std::move(lock_file)) {}

  // Sends those that the farm lacks. It asks about each only once, unless `doubt` is set.
  void ensure(const std::vector<Blob>& blobs, bool doubt, const Stop& stop);
  // Their hashes.
  std::set<std::string> missing(const std::vector<Digest>& digests, const Stop& stop);

  // Both check what they get against the digest.
  void download(const Digest& digest, const fs::path& to, const Stop& stop);
  std::string read(const Digest& digest, const Stop& stop);

 private:
  void send_missing(const std::vector<const Blob*>& blobs, const Stop& stop);
  void send_batch(const std::vector<const Blob*>& blobs, const Stop& stop);
  void send_stream(const Blob& blob, const Stop& stop);
  void stream(const Digest& digest, const Sink& sink, const Stop& stop);
  std::string resource(const std::string& folder, const Digest& digest) const;

  Client& client_;
  fs::path lock_file_;
  std::mutex mutex_;
  std::condition_variable sent_;
  std::map<std::string, bool> known_;  // false while a thread is sending it
};

}  // namespace km::farm

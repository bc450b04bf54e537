#include "farm/cas.hpp"

#include <fcntl.h>

#include "base/hash.hpp"
#include "base/locks.hpp"

namespace km::farm {
namespace {

constexpr uint64_t kChunk = uint64_t{1} << 20;
// What a digest and its framing may add to a request.
constexpr uint64_t kOverhead = 100;

std::string content_of(const Blob& blob) { return blob.file ? read_file(blob.file()) : blob.text; }

}  // namespace

Digest Digest::of(std::string_view bytes) { return {sha256(bytes), bytes.size()}; }

Digest Digest::read(const Message& message) {
  Digest digest{std::string(message.text(1)), message.number(2)};
  if (digest.hash.size() != 64 || !is_hex(digest.hash)) throw Error("it sends a malformed digest");
  return digest;
}

std::string Cas::resource(const std::string& folder, const Digest& digest) const {
  const std::string& instance = client_.settings().instance;
  return fmt::format("{}{}{}blobs/{}/{}", instance, instance.empty() ? "" : "/", folder,
                     digest.hash, digest.size);
}

std::set<std::string> Cas::missing(const std::vector<Digest>& digests, const Stop& stop) {
  constexpr size_t kAtOnce = 10'000;
  std::set<std::string> hashes;
  for (size_t first = 0; first < digests.size(); first += kAtOnce) {
    Encoder request = client_.request();
    for (size_t i = first; i < std::min(first + kAtOnce, digests.size()); ++i)
      request.item(2, digests[i].encoded());
    const std::string answer =
        client_.ask(method("ContentAddressableStorage/FindMissingBlobs"), request, stop);
    for (const Message& digest : Message(answer).messages(2)) hashes.emplace(digest.text(1));
  }
  return hashes;
}

// A thread sends the blobs that no other is sending, and only then waits for the rest.
void Cas::ensure(const std::vector<Blob>& blobs, bool doubt, const Stop& stop) {
  std::unique_lock lock(mutex_);
  for (const Blob& blob : blobs) {
    const auto known = known_.find(blob.digest.hash);
    if (doubt && known != known_.end() && known->second) known_.erase(known);
  }
  while (true) {
    std::vector<const Blob*> own;
    bool all_known = true;
    for (const Blob& blob : blobs) {
      const auto [known, fresh] = known_.try_emplace(blob.digest.hash, false);
      if (fresh) own.push_back(&blob);
      all_known = all_known && known->second;
    }
    if (all_known) return;
    if (own.empty()) {
      sent_.wait_for(lock, std::chrono::milliseconds(100));
      if (stop()) throw Interrupted();
      continue;
    }
    lock.unlock();
    try {
      send_missing(own, stop);
    } catch (...) {
      lock.lock();
      for (const Blob* blob : own) known_.erase(blob->digest.hash);
      throw;
    }
    lock.lock();
    for (const Blob* blob : own) known_[blob->digest.hash] = true;
    sent_.notify_all();
  }
}

void Cas::send_missing(const std::vector<const Blob*>& blobs, const Stop& stop) {
  std::vector<Digest> digests;
  for (const Blob* blob : blobs) digests.push_back(blob->digest);
  const std::set<std::string> lacked = missing(digests, stop);
  const uint64_t limit = client_.capabilities().batch_bytes;
  std::vector<const Blob*> batch;
  uint64_t bytes = 0;
  for (const Blob* blob : blobs) {
    const uint64_t size = blob->digest.size + kOverhead;
    if (!lacked.contains(blob->digest.hash)) continue;
    if (size > limit) {
      send_stream(*blob, stop);
      continue;
    }
    if ((bytes += size) > limit) {
      send_batch(std::exchange(batch, {}), stop);
      bytes = size;
    }
    batch.push_back(blob);
  }
  if (!batch.empty()) send_batch(batch, stop);
}

void Cas::send_batch(const std::vector<const Blob*>& blobs, const Stop& stop) {
  Encoder request = client_.request();
  for (const Blob* blob : blobs)
    request.item(2, Encoder().item(1, blob->digest.encoded()).text(2, content_of(*blob)));
  const auto check = [&](std::string_view answer) {
    for (const Message& one : Message(answer).messages(1))
      client_.channel().require_ok(one.message(2));
  };
  client_.retry(stop, [&] {
    client_.call({method("ContentAddressableStorage/BatchUpdateBlobs"), request, check, stop});
  });
}

void Cas::send_stream(const Blob& blob, const Stop& stop) {
  const Digest& digest = blob.digest;
  const NamedLock lock(lock_file_, "upload " + digest.hash);
  const fs::path path = blob.file ? blob.file() : "";
  const Fd file(blob.file ? open(path.c_str(), O_RDONLY | O_CLOEXEC) : -1);
  if (blob.file && !file) throw_errno("read", path);
  client_.retry(stop, [&] {
    // Another process may have sent it meanwhile, or a try whose answer was lost.
    if (missing({digest}, stop).empty()) return;
    Call call{"google.bytestream.ByteStream/Write", {}, [](std::string_view) {}, stop};
    for (uint64_t at = 0; at < digest.size; at += kChunk) {
      const uint64_t size = std::min(kChunk, digest.size - at);
      Encoder start;
      if (at == 0) start.text(1, resource(fmt::format("uploads/{}/", random_uuid()), digest));
      start.number(2, at).number(3, at + size == digest.size ? 1 : 0);
      if (file) {
        call.body.add(start.announce(10, size), file.get(), at, size);
      } else {
        call.body.add(start.text(10, std::string_view(blob.text).substr(at, size)));
      }
    }
    client_.call(std::move(call));
  });
}

// A broken stream goes on where it stopped.
void Cas::stream(const Digest& digest, const Sink& sink, const Stop& stop) {
  const auto wrong = [] { return Error("it sends a blob that does not match its digest"); };
  Sha256 hash;
  uint64_t size = 0;
  const auto take = [&](std::string_view answer) {
    const std::string_view piece = Message(answer).text(10);
    if ((size += piece.size()) > digest.size) throw wrong();
    hash.update(piece);
    sink(piece);
  };
  client_.retry(stop, [&] {
    if (size == digest.size) return;
    client_.call({"google.bytestream.ByteStream/Read",
                  Encoder().text(1, resource("", digest)).number(2, size), take, stop});
  });
  if (size != digest.size || hash.finish() != digest.hash) throw wrong();
}

void Cas::download(const Digest& digest, const fs::path& to, const Stop& stop) {
  AtomicFile file(to);
  stream(digest, [&](std::string_view piece) { file.write(piece); }, stop);
  file.commit();
}

std::string Cas::read(const Digest& digest, const Stop& stop) {
  constexpr uint64_t kLargest = uint64_t{64} << 20;
  if (digest.size > kLargest) throw Error("it has a log of " + format_size(digest.size));
  std::string bytes;
  stream(digest, [&](std::string_view piece) { bytes += piece; }, stop);
  return bytes;
}

}  // namespace km::farm

#include "base/zip_pack.hpp"

#include <fcntl.h>
#include <isa-l/crc.h>
#include <unistd.h>

#include <cerrno>
#include <condition_variable>
#include <map>
#include <thread>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/zip_deflate.hpp"

namespace km {
namespace {

// A chunk starts with an empty window, which at this size costs about 0.3%.
constexpr uint64_t kChunkSize = 1 << 20;
// One thread hashes and writes for all of them.
constexpr unsigned kMaxThreads = 16;
constexpr size_t kChunksAhead = 48;

struct Chunk {
  const ZipEntry* entry = nullptr;
  uint64_t entry_size = 0;
  uint64_t offset = 0;

  size_t size() const { return std::min(kChunkSize, entry_size - offset); }
  bool last() const { return offset + size() == entry_size; }
};

struct PackedChunk {
  std::string plain;
  std::string packed;
  std::exception_ptr error;
};

uint64_t size_of(const ZipEntry& entry) {
  if (entry.source.empty()) return entry.text.size();
  std::error_code error;
  const uint64_t size = fs::file_size(entry.source, error);
  errno = error.value();
  if (error) throw_errno("read", entry.source);
  return size;
}

std::vector<Chunk> divide(const std::vector<ZipEntry>& entries) {
  std::vector<Chunk> chunks;
  for (const ZipEntry& entry : entries) {
    chunks.push_back({&entry, size_of(entry), 0});
    while (!chunks.back().last()) {
      chunks.push_back({&entry, chunks.back().entry_size, chunks.back().offset + kChunkSize});
    }
  }
  return chunks;
}

std::string read_chunk(const Chunk& chunk) {
  const fs::path& path = chunk.entry->source;
  if (path.empty()) return chunk.entry->text.substr(chunk.offset, chunk.size());
  const Fd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) throw_errno("read", path);
  // The last chunk asks for one byte more, which shows a file that grew.
  std::string bytes(chunk.size() + (chunk.last() ? 1 : 0), '\0');
  size_t filled = 0;
  while (filled < bytes.size()) {
    const ssize_t count = pread(fd.get(), bytes.data() + filled, bytes.size() - filled,
                                static_cast<off_t>(chunk.offset + filled));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw_errno("read", path);
    if (count > 0) filled += count;
  }
  if (filled != chunk.size()) {
    throw Error(path.string() + " changed while it was packed", "run again once it is written");
  }
  bytes.resize(filled);
  return bytes;
}

// Threads pack chunks ahead of the caller, who takes them in order.
class ChunkQueue {
 public:
  ChunkQueue(const std::vector<Chunk>& chunks, unsigned threads) : chunks_(chunks) {
    const size_t count = std::min<size_t>(std::clamp(threads, 1U, kMaxThreads), chunks.size());
    while (threads_.size() < count) {
      threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
    }
  }

  PackedChunk take() {
    std::unique_lock lock(mutex_);
    finished_.wait(lock, [&] { return done_.contains(taken_); });
    PackedChunk chunk = std::move(done_.extract(taken_++).mapped());
    room_.notify_all();
    if (chunk.error) std::rethrow_exception(chunk.error);
    return chunk;
  }

 private:
  void work(const std::stop_token& stop) {
    std::optional<ChunkDeflater> deflater;
    std::unique_lock lock(mutex_);
    while (room_.wait(lock, stop, [&] { return started_ < taken_ + kChunksAhead; }) &&
           !stop.stop_requested() && started_ < chunks_.size()) {
      const size_t index = started_++;
      lock.unlock();
      PackedChunk result;
      try {
        if (!deflater) deflater.emplace();
        result.plain = read_chunk(chunks_[index]);
        if (!result.plain.empty()) {
          result.packed = deflater->deflate(result.plain, chunks_[index].last());
        }
      } catch (...) {
        result.error = std::current_exception();
      }
      lock.lock();
      done_[index] = std::move(result);
      finished_.notify_one();
    }
  }

  const std::vector<Chunk>& chunks_;
  std::mutex mutex_;
  std::condition_variable finished_;
  std::condition_variable_any room_;
  std::map<size_t, PackedChunk> done_;
  size_t started_ = 0;
  size_t taken_ = 0;
  std::vector<std::jthread> threads_;  // last, so that they are joined first
};

ZipMember member_for(const Chunk& chunk, const PackOptions& options) {
  return {.name = chunk.entry->name,
          .size = chunk.entry_size,
          // Without the file type, pip does not restore the executable bit.
          .mode = chunk.entry->name.ends_with('/') ? 040755U
                  : chunk.entry->executable        ? 0100755U
                                                   : 0100644U,
          .modified = options.modified,
          .method = chunk.entry_size == 0 ? zip::kStored : zip::kDeflated};
}

}  // namespace

Strings pack_entries(ZipWriter& zip, const std::vector<ZipEntry>& entries,
                     const PackOptions& options) {
  const std::vector<Chunk> chunks = divide(entries);
  uint64_t left = 0;
  for (const Chunk& chunk : chunks) left += chunk.size();
  const uint64_t least_size = left > options.ratio_from ? left / options.max_ratio + 1 : 0;

  ChunkQueue queue(chunks, options.threads);
  Strings digests;
  Sha256 hash;
  uint32_t crc = 0;
  for (const Chunk& chunk : chunks) {
    auto [plain, packed, error] = queue.take();
    left -= plain.size();
    if (!plain.empty() && zip.size() + packed.size() + left < least_size) {
      packed = stored_blocks(plain, chunk.last());
    }
    if (chunk.offset == 0) zip.begin(member_for(chunk, options));
    zip.append(packed);
    hash.update(plain);
    crc = crc32_gzip_refl(crc, reinterpret_cast<const unsigned char*>(plain.data()), plain.size());
    if (!chunk.last()) continue;
    zip.end(std::exchange(crc, 0));
    digests.push_back(std::exchange(hash, {}).finish());
  }
  return digests;
}

}  // namespace km

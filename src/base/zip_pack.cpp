// A member's deflate stream is a row of blocks, of which only the last is marked as final. So a
// file can be cut into chunks that are compressed apart and then laid end to end, provided that
// each but the last ends on a byte and with no such mark. The cuts depend only on the file's size,
// which is why any number of threads gives the same bytes.
//
// Workers read and compress a bounded number of chunks ahead. The caller's thread takes them in
// order, hashes them and writes them.
//
// libdeflate cannot leave a stream open, so `leave_open` does that afterwards. The libraries that
// can are worse: on Torch's CPU library zlib takes 2.6 times as long, and zlib-ng's output is 3.7%
// larger at the same speed.
#include "base/zip_pack.hpp"

#include <fcntl.h>
#include <isa-l/crc.h>
#include <libdeflate.h>
#include <lz4.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>

#include <array>
#include <cerrno>
#include <condition_variable>
#include <map>
#include <thread>

#include "base/error.hpp"
#include "base/hash.hpp"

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

// The size of zlib's default level, in a third of its time.
constexpr int kLevel = 5;
constexpr size_t kSamples = 16;
constexpr size_t kSampleSize = 2048;

// In bits, from the stream's start.
struct Span {
  uint64_t start = 0;
  uint64_t end = 0;
};

// Blocks are not aligned and carry no length, so they have to be decoded.
Span find_last_block(std::string_view stream) {
  constexpr int kUnusedBits = 7;
  constexpr int kInLastBlock = 64;
  constexpr int kBetweenBlocks = 128;
  z_stream state{};
  state.next_in = reinterpret_cast<const Bytef*>(stream.data());
  state.avail_in = stream.size();
  int status = inflateInit2(&state, -MAX_WBITS);
  std::array<Bytef, 1 << 17> discarded;
  Span block;
  while (status == Z_OK && block.end == 0) {
    state.next_out = discarded.data();
    state.avail_out = discarded.size();
    status = inflate(&state, Z_BLOCK);
    if ((state.data_type & kBetweenBlocks) == 0) continue;
    ((state.data_type & kInLastBlock) != 0 ? block.end : block.start) =
        state.total_in * 8 - (state.data_type & kUnusedBits);
  }
  inflateEnd(&state);
  if (block.end == 0) throw Error("zlib cannot read what libdeflate wrote");
  return block;
}

// libdeflate writes only whole streams. This takes the mark off the final block, and adds an empty
// stored block, which ends on a byte.
void leave_open(std::string& stream) {
  const Span block = find_last_block(stream);
  stream[block.start / 8] &= static_cast<char>(~(1 << block.start % 8));
  stream.resize((block.end + 3 + 7) / 8);
  stream[block.end / 8] &= static_cast<char>((1 << block.end % 8) - 1);
  stream.append("\0\0\xFF\xFF", 4);
}

}  // namespace

ChunkDeflater::ChunkDeflater()
    : compressor_(libdeflate_alloc_compressor(kLevel), libdeflate_free_compressor) {
  if (!compressor_) throw std::bad_alloc();
}

std::string_view ChunkDeflater::compress(std::string_view bytes) {
  const size_t bound = libdeflate_deflate_compress_bound(compressor_.get(), bytes.size());
  buffer_.resize(std::max(buffer_.size(), bound));
  return {buffer_.data(), libdeflate_deflate_compress(compressor_.get(), bytes.data(), bytes.size(),
                                                      buffer_.data(), bound)};
}

// Most of a CUDA library is fatbins that nvcc has compressed. Samples show whether some bytes are
// commoner than others, and LZ4, which races over such data, whether anything repeats.
bool ChunkDeflater::is_incompressible(std::string_view chunk) {
  if (chunk.size() < 4 * kSamples * kSampleSize) return false;
  const auto worthwhile = [](size_t size) { return size - size / 100; };
  std::string samples;
  for (size_t i = 0; i < kSamples; ++i) {
    samples += chunk.substr(i * (chunk.size() - kSampleSize) / (kSamples - 1), kSampleSize);
  }
  if (compress(samples).size() < worthwhile(samples.size())) return false;
  buffer_.resize(std::max(buffer_.size(), chunk.size()));
  return LZ4_compress_default(chunk.data(), buffer_.data(), static_cast<int>(chunk.size()),
                              static_cast<int>(worthwhile(chunk.size()))) == 0;
}

std::string ChunkDeflater::deflate(std::string_view chunk, bool last) {
  if (is_incompressible(chunk)) return stored_blocks(chunk, last);
  std::string stream(compress(chunk));
  if (!last) leave_open(stream);
  return stream;
}

std::string stored_blocks(std::string_view chunk, bool last) {
  constexpr size_t kMaxBlock = 0xFFFF;
  std::string stream;
  stream.reserve(chunk.size() + 5 * (chunk.size() / kMaxBlock + 1));
  do {
    const size_t size = std::min(chunk.size(), kMaxBlock);
    stream += static_cast<char>(last && size == chunk.size());
    for (const size_t byte : {size, size >> 8, ~size, ~size >> 8})
      stream += static_cast<char>(byte);
    stream += chunk.substr(0, size);
    chunk.remove_prefix(size);
  } while (!chunk.empty());
  return stream;
}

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

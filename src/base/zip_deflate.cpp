#include "base/zip_deflate.hpp"

#include <libdeflate.h>
#include <lz4.h>
#define ZLIB_CONST
#include <zlib.h>

#include <array>

#include "base/error.hpp"

namespace km {
namespace {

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

}  // namespace km

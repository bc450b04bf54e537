#include "base/compress.hpp"

#include <lz4.h>
#include <zstd.h>

#include <memory>

#include "base/error.hpp"

namespace km {

void compress_file(const fs::path& path, const Sink& sink) {
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                     ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, 1);
  std::string buffer(ZSTD_CStreamOutSize(), '\0');
  const auto feed = [&](std::string_view piece, ZSTD_EndDirective mode) {
    ZSTD_inBuffer in{piece.data(), piece.size(), 0};
    for (bool done = false; !done;) {
      ZSTD_outBuffer out{buffer.data(), buffer.size(), 0};
      const size_t left = ZSTD_compressStream2(context.get(), &out, &in, mode);
      if (ZSTD_isError(left) != 0) throw Error(ZSTD_getErrorName(left));
      sink({buffer.data(), out.pos});
      done = mode == ZSTD_e_end ? left == 0 : in.pos == in.size;
    }
  };
  if (!stream_file(path, [&](std::string_view piece) { feed(piece, ZSTD_e_continue); })) {
    throw_errno("read", path);
  }
  feed({}, ZSTD_e_end);
}

bool decompress_file(const fs::path& path, const Sink& sink) {
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                     ZSTD_freeDCtx);
  std::string buffer(ZSTD_DStreamOutSize(), '\0');
  bool valid = true;
  const bool opened = stream_file(path, [&](std::string_view piece) {
    ZSTD_inBuffer in{piece.data(), piece.size(), 0};
    while (valid && in.pos < in.size) {
      ZSTD_outBuffer out{buffer.data(), buffer.size(), 0};
      valid = ZSTD_isError(ZSTD_decompressStream(context.get(), &out, &in)) == 0;
      sink({buffer.data(), out.pos});
    }
  });
  return opened && valid;
}

std::optional<std::string> unpack_zstd(std::string_view packed, uint64_t size) {
  // Streamed, so that a damaged `size` allocates nothing.
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                     ZSTD_freeDCtx);
  std::string bytes;
  std::string buffer(ZSTD_DStreamOutSize(), '\0');
  ZSTD_inBuffer in{packed.data(), packed.size(), 0};
  for (size_t left = 1; left != 0;) {
    ZSTD_outBuffer out{buffer.data(), buffer.size(), 0};
    left = ZSTD_decompressStream(context.get(), &out, &in);
    const bool cut = left != 0 && in.pos == in.size && out.pos < out.size;
    if (ZSTD_isError(left) != 0 || cut || out.pos > size - bytes.size()) return std::nullopt;
    bytes.append(buffer, 0, out.pos);
  }
  if (bytes.size() != size) return std::nullopt;
  return bytes;
}

std::optional<std::string> unpack_lz4(std::string_view packed, uint64_t size) {
  constexpr uint64_t kBestRatio = 255;
  if (std::max<uint64_t>(size, packed.size()) > LZ4_MAX_INPUT_SIZE ||
      size > packed.size() * kBestRatio) {
    return std::nullopt;
  }
  std::string bytes(size, '\0');
  const int length = static_cast<int>(size);
  if (LZ4_decompress_safe(packed.data(), bytes.data(), static_cast<int>(packed.size()), length) !=
      length) {
    return std::nullopt;
  }
  return bytes;
}

}  // namespace km

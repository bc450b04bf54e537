// Deflates a file in independent chunks, whose results join into one stream.
#pragma once

#include <memory>

#include "base/text.hpp"

struct libdeflate_compressor;

namespace km {

// For one thread. The result depends on the bytes and on the libraries' versions, not on the CPU.
class ChunkDeflater {
 public:
  ChunkDeflater();
  // `last` ends the stream.
  std::string deflate(std::string_view chunk, bool last);

 private:
  bool is_incompressible(std::string_view chunk);
  std::string_view compress(std::string_view bytes);

  std::unique_ptr<libdeflate_compressor, void (*)(libdeflate_compressor*)> compressor_;
  std::string buffer_;
};

// A chunk of the stream that is not compressed at all.
std::string stored_blocks(std::string_view chunk, bool last);

}  // namespace km

#pragma once

#include "base/files.hpp"

namespace km {

// Streams a file through zstd, in constant memory.
void compress_file(const fs::path& path, const Sink& sink);
// False if the file is missing or is not zstd. A cut file gives a short stream: check a digest.
bool decompress_file(const fs::path& path, const Sink& sink);

// One zstd frame, or one bare LZ4 block. Nothing unless it unpacks to exactly `size` bytes.
std::optional<std::string> unpack_zstd(std::string_view packed, uint64_t size);
std::optional<std::string> unpack_lz4(std::string_view packed, uint64_t size);

}  // namespace km

#pragma once

#include "base/files.hpp"

namespace km {

// Streams a file through zstd, in constant memory.
void compress_file(const fs::path& path, const Sink& sink);
// False if the file is missing or is not zstd. A cut file gives a short stream: check a digest.
bool decompress_file(const fs::path& path, const Sink& sink);

}  // namespace km

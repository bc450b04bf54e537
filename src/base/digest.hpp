// Digests that other tools' files name. kernmill's own are all SHA-256: see hash.hpp.
#pragma once

#include "base/files.hpp"

namespace km {

// In lower-case hex; empty if the file cannot be read.
std::string sha512_file(const fs::path& path);

}  // namespace km

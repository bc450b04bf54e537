// Digests that other tools' files name. kernmill's own are all SHA-256: see hash.hpp.
#pragma once

#include "base/files.hpp"

namespace km {

// Of `prefix` and then the file, in lower-case hex; empty if the file cannot be read. `algorithm`
// is as OpenSSL names it: "sha1", "sha512".
std::string digest_file(const std::string& algorithm, const fs::path& path,
                        std::string_view prefix = {});

}  // namespace km

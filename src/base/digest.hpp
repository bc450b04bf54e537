// Digests that other tools' files name. kernmill's own are all SHA-256: see hash.hpp.
#pragma once

#include "base/files.hpp"

namespace km {

// In lower-case hex; empty if the file cannot be read. `algorithm` is as OpenSSL names it.
std::string digest_file(const std::string& algorithm, const fs::path& path);
// Whether git gives the file this id, in a repository of SHA-1 or of SHA-256.
bool has_git_blob_id(const fs::path& path, uint64_t size, std::string_view id);
// A whole SHA-1 or SHA-256, in lower case.
bool is_git_hash(std::string_view text);

}  // namespace km

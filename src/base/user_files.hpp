// Writing where a user has pointed, or keeps files too. Links, pipes and devices stay what they
// are, and a file is replaced only if kernmill made it.
#pragma once

#include "base/files.hpp"

namespace km {

// Whether the path leads to a pipe, a device, or an open descriptor as /dev/stdout does.
bool is_stream(const fs::path& path);

// Writes into a stream. Otherwise replaces the file that the path leads to, whole or not at all,
// and keeps its permissions.
void save_file(const fs::path& path, std::string_view bytes);

// Says whether the file or folder at a path is one of kernmill's. An Error counts as no.
using Recogniser = std::function<bool(const fs::path&)>;

// For `save_file`. Throws InputError unless there is nothing, a stream, an empty file or one of
// ours. `flag` is what named the path.
void claim_file(const fs::path& path, std::string_view flag, const Recogniser& is_ours);
// The same for what a rename puts in place, which would destroy a link or a stream.
void claim_place(const fs::path& path, const Recogniser& is_ours);

}  // namespace km

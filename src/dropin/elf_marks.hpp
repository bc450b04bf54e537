// The two marks that a cell's launcher leaves in what it links: a build id, which outlasts `strip`
// and CMake's install, and room for a search path that is known only once the wheel is laid out.
#pragma once

#include "base/files.hpp"

namespace km {

// An entry for the search path that holds the room. No symbol's name ends as it does, so the
// linker lets none share its bytes.
std::string room_for_search_path();

// In hex. Empty if the file has none, or is no 64-bit ELF file.
std::string build_id_of(const fs::path& file);

// In place; none removes the path. False if the file has no path with that much room.
bool set_search_path(const fs::path& file, const Strings& entries);

}  // namespace km

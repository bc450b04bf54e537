#pragma once

#include "base/files.hpp"

namespace km {

// Unpacks regular files of a ZIP or tar archive. `place` maps a member's name to its path under
// `dir`, or to "" to pass it over. A path that would leave `dir` is refused.
void unpack(const fs::path& archive, const fs::path& dir,
            const std::function<std::string(std::string_view)>& place);

// True for a relative path with no `..` left after normalising.
bool stays_inside(const fs::path& path);

}  // namespace km

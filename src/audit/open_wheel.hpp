#pragma once

#include "audit/artifact.hpp"

namespace km {

// Inflates each member once, to hash it and to scan it. A large binary passes through a nameless
// file in `scratch`, or in the temporary folder; no member's name is ever used as a path.
Artifact open_wheel(const fs::path& path, const fs::path& scratch);

}  // namespace km

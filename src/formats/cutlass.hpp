// A CUTLASS that a manifest names by its version, tag or commit. Like those of a build.toml, its
// name as a dependency begins with "cutlass_", and can be a C++ namespace.
#pragma once

#include "formats/document.hpp"

namespace km {

// "4.2.1" and "v4.2.1" give "cutlass_4_2_1". Throws InputError for what could move, as a branch.
std::string cutlass_dependency(const Value& value);
// The version or the commit in such a name.
std::string cutlass_revision(std::string_view dependency);

}  // namespace km

// This machine's own C and C++ libraries.
#pragma once

#include "base/files.hpp"

namespace km {

// In the folders that the dynamic loader always searches. Empty if there is none.
fs::path find_system_library(const std::string& name);

// Whether the C library and its companions export it; with `cxx`, or libstdc++. A linker that did
// not see those leaves such imports without a version, and they still resolve.
bool system_exports(std::string_view symbol, bool cxx);

}  // namespace km

// Which steps a farm may run, and how to learn what they need there. Preprocessing stays here,
// where the headers are: it is how their list comes to be known.
#pragma once

#include "compile/compile.hpp"
#include "compilers/nvcc_split.hpp"

namespace km {

// For a step of a split nvcc command. Null if it must run here.
std::shared_ptr<const Portable> portable_tool(const Compile& compile, const SubStep& sub);
// For a C or C++ compile.
std::shared_ptr<const Portable> portable_gcc(const Invocation& command);

}  // namespace km

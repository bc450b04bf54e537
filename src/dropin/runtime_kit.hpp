// Holds the links of another build system to the C++ runtime of manylinux_2_28, as
// pipeline/link_steps.cpp does for ours. Its commands stay its own: a folder that is searched first
// makes `-lstdc++` and `-lgcc_s` mean the stubs, and then the static libraries.
#pragma once

#include "toolchain/toolchain.hpp"

namespace km {

// In the kit. Every link of C++ code takes it.
constexpr const char* kKitGlue = "glue.o";

void make_runtime_kit(const Compiler& gcc, const fs::path& dir);

// With no `model`, an empty library: it only leaves its name in the list of needed ones.
void make_stub(const Compiler& gcc, const fs::path& file, const std::string& soname,
               const fs::path& model = {});

}  // namespace km

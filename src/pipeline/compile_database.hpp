// compile_commands.json, for clangd and the editors built on it. Its commands say in clang's words
// what GCC and nvcc are told, so they are for reading a unit and not for building it.
#pragma once

#include "pipeline/goal_steps.hpp"

namespace km {

// Writes one into each project's build folder, with the generated headers that it names.
void write_compile_databases(const std::vector<Goal>& goals);

}  // namespace km

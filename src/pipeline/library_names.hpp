// Finds a library that does not exist before anything is compiled, by asking the cell's linker.
#pragma once

#include "pipeline/goal_steps.hpp"

namespace km {

// Throws InputError at the entry of `libraries` or `link-flags` that names it.
void check_library_names(const std::vector<Goal>& goals);

}  // namespace km

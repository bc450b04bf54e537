// What a binary's flags demand of the CPU, beyond what its platform promises.
#pragma once

#include "pipeline/goal_steps.hpp"

namespace km {

// A flag of any of the binary's units, also in response files and the environment, that not every
// such CPU can run. One that asks for the build machine's CPU comes first.
std::string wide_cpu_flag(const CellBinary& binary, const fs::path& root);

bool is_for_this_cpu(const Goal& goal);
// For the linker. It marks such a binary, so that no later label can call it portable, and so that
// glibc 2.33 and later refuse it on a lesser CPU. Empty where there is no such mark.
Strings this_cpu_marks(const Goal& goal);

}  // namespace km

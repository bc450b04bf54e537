// What a binary's flags demand of the CPU, beyond what its platform promises.
#pragma once

#include "compile/commands.hpp"

namespace km {

// A flag that lets the compiler use instructions that not every such CPU has, or empty.
std::string wide_cpu_flag(const Strings& flags, const std::string& cpu);
// The same for any of a binary's units, also in response files and nvcc's variables.
// One that asks for the build machine's CPU comes first.
std::string wide_cpu_flag(const CellBinary& binary, const fs::path& root);
inline bool is_native_flag(const std::string& flag) { return flag.ends_with("=native"); }

bool is_for_this_cpu(const Target& target);
// For the linker. It marks such a binary, so that no later label can call it portable, and so that
// glibc 2.33 and later refuse it on a lesser CPU. Empty where there is no such mark.
Strings this_cpu_marks(const Target& target);

}  // namespace km

// Steps that run GCC. For C and C++ it always reads the source itself, as that is written.
#pragma once

#include "compile/compile.hpp"

namespace km {

// The file in which such a step has GCC list its headers.
inline constexpr const char* kDepfile = "headers.d";

// Gives a step its command, and has the result remembered with every file that the command opened
// or looked for.
void run_gcc_tracked(Step& step, const Compile& compile, Strings argv);
// They change how soon GCC finishes, and nothing that it writes.
Strings quicker_gcc_flags(const Flags& flags);

// For a C or C++ command. Returns the object.
Output add_gcc_steps(Graph& graph, const Compile& compile);

}  // namespace km

// `kernmill cc`: stands in for a compiler in another build system's command.
//
// The command becomes the steps that `build` would make of it. Whatever goes wrong on the way, be
// it a flag that is not understood, a full cache or an error in the source, the real command runs
// in the end. So every failure, with its messages and status, is the compiler's own.
#pragma once

#include "base/text.hpp"

namespace km {

// Where all launchers look for their budget.
inline constexpr const char* kJobsVariable = "KERNMILL_JOBS";
inline constexpr const char* kMemoryVariable = "KERNMILL_MEMORY";

// Returns the exit status, unless this process becomes the compiler.
int launch(Strings argv);

}  // namespace km

// `kernmill cc` within a cell of `kernmill wheel`: gives a command of the project's own build the
// cell's compilers and archs, and then runs it as any launcher would.
#pragma once

#include "base/text.hpp"

namespace km {

bool is_in_cell();
// Returns the exit status, unless this process becomes the compiler.
int launch_in_cell(Strings argv);

}  // namespace km

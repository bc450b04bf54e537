// Holds a script's nvcc command to the archs that are wanted.
//
// The script's own list says what its code is written for. So a wanted arch that is in the list
// stays as it is, and any other gets its machine code from the PTX of the nearest lower one, as the
// driver would make it. The source never sees a `__CUDA_ARCH__` that its script did not ask for,
// unless the user adds a suffix to one that it did, or the toolkit has dropped that one.
#pragma once

#include "compilers/flags.hpp"
#include "formats/arch.hpp"

namespace km {

// The virtual archs of its flags. None for `native` and `all`, which depend on the machine.
Archs own_archs(const Flags& flags);

// The words of the flags, for an nvcc that has only the `known` archs. One that is too old becomes
// the oldest. Any other that it lacks is dropped, unless none would be left.
Strings with_known_archs(const Flags& flags, const Archs& known);

// The flags that take the place of all that name archs. If no wanted arch can be served, they are
// for the lowest of `own`, since a link still needs the file's symbols.
Strings arch_flags(const Archs& own, const Archs& wanted);

}  // namespace km

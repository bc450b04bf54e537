// The Torch that this process has loaded, if any.
#pragma once

#include "loader/system.hpp"

namespace km::loader {

// With nothing of TVM-FFI.
Machine describe_libtorch();
// A program that calls nothing in libtorch_cuda.so is often linked without it, and a kernel has no
// search path. Loads those of `needed` that lie beside libtorch_cpu.so.
void load_from_libtorch(const Strings& needed);

}  // namespace km::loader

// Which GPU a kernel would run on. Nothing here starts CUDA in this process, since a child that is
// forked after that cannot use it.
#pragma once

#include "formats/arch.hpp"
#include "formats/version.hpp"

namespace km::loader {

struct Gpu {
  Arch arch;
  Version driver;  // the newest CUDA that it serves
};

// Without `index`, the device of this thread's context, else the first.
std::optional<Gpu> find_gpu(std::optional<int> index);

}  // namespace km::loader

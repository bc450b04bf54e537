#pragma once

#include "toolchain/toolchain.hpp"

namespace km {

// The toolkit `base` with the ptxas, nvlink and cicc of `newer`, both pinned. nvcc finds its tools
// from its own path, so this is a folder of links beside the two, made once.
Tree mixed_toolkit(const Tree& base, const Tree& newer);

}  // namespace km

// A toolchain that is put together from two pinned ones. It lies beside them, and is made once.
#pragma once

#include "toolchain/table.hpp"
#include "toolchain/toolchain.hpp"

namespace km {

// The toolkit `base` with the ptxas, nvlink and cicc of `newer`. nvcc finds its tools from its own
// path, so this is a folder of links.
Tree mixed_toolkit(const Tree& base, const Tree& newer);

// The CPU whose wheel of that Torch has the CUDA which the one for `cpu` lacks; else empty.
std::string cuda_donor(const Table& table, const Version& torch, const std::string& cpu);
// A CPU-only Torch, with what the same release for another CPU has of CUDA: a few generated
// headers, and the lists of its CUDA libraries. Neither depends on the CPU.
Tree torch_with_cuda(const Tree& base, const Tree& donor);

}  // namespace km

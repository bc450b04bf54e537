// NVIDIA's shared libraries, by their names for a linker ("cublas") or their SONAMEs.
#pragma once

#include "base/text.hpp"

namespace km {

bool is_cuda_library(const std::string& name);
// Or with the driver, and not in a package of its own as NCCL does.
bool comes_with_toolkit(const std::string& name);
// Where NVIDIA's wheels install it, from site-packages. Empty for the driver's, and for any other.
std::string cuda_library_folder(const std::string& name, int cuda_major);

}  // namespace km

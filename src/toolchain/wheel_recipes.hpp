// Toolchain folders made from a framework's wheel. They keep its headers, and of each library
// `lib/NAME` only two sorted lists: `lib/NAME.txt`, its exports, and `lib/NAME.needs`, the
// libraries that it loads.
#pragma once

#include "toolchain/store.hpp"

namespace km {

// Also keeps `version.py`, which names the CUDA version of that build. `cpu` may be a Windows
// platform tag, such as "win_amd64".
Recipe torch_recipe(const Version& version, const std::string& cpu);
Recipe tvm_ffi_recipe(const Version& version, const std::string& cpu);

}  // namespace km

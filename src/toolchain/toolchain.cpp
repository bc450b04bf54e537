#include "toolchain/toolchain.hpp"

namespace km {

std::vector<Tree> Toolchain::trees() const {
  std::vector<Tree> all{gcc.tree, framework.tree};
  if (cuda) all.push_back(cuda->tree);
  if (python) all.push_back(python->tree);
  for (const Sdk& sdk : depends) all.push_back(sdk.tree);
  for (const Sdk& sdk : headers) all.push_back(sdk.tree);
  return all;
}

Sdk torch_sdk(const Tree& tree, const Version& version) {
  Sdk sdk{tree, "Torch " + version.str(), {"include", "include/torch/csrc/api/include"}};
  for (const char* soname : {"libtorch.so", "libtorch_cpu.so", "libc10.so", "libtorch_cuda.so",
                             "libc10_cuda.so", "libtorch_python.so"}) {
    sdk.libraries.push_back({soname, has(soname, "cuda"), has(soname, "python")});
  }
  return sdk;
}

Sdk tvm_ffi_sdk(const Tree& tree, const Version& version) {
  return {tree, "TVM-FFI " + version.str(), {"include"}, {{"libtvm_ffi.so"}}};
}

Environment base_environment(const std::string& path) {
  const std::string epoch = get_env("SOURCE_DATE_EPOCH");
  return {{"PATH", path},
          {"LC_ALL", "C"},
          {"TMPDIR", "."},
          // GCC trusts PWD where it writes the working folder into debug information.
          {"PWD", "/proc/self/cwd"},
          {"SOURCE_DATE_EPOCH", epoch.empty() ? "315532800" : epoch}};
}

}  // namespace km

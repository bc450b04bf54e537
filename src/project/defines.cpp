#include "project/defines.hpp"

#include <cctype>

namespace km {
namespace {

std::string backend_define(std::string backend) {
  for (char& c : backend) c = static_cast<char>(std::toupper(c));
  return fmt::format("-D{}_KERNEL", backend);
}

std::string stable_abi_define(const Version& floor) {
  return fmt::format("-DTORCH_TARGET_VERSION=0x{:x}{:02x}000000000000", floor.major(),
                     floor.minor());
}

}  // namespace

Strings library_defines(const Variant& variant, const std::string& id) {
  Strings flags{backend_define(variant.backend)};
  if (variant.framework == Framework::tvm_ffi) {
    flags.push_back("-DTVM_FFI_EXTENSION_NAME=" + id);
    return flags;
  }
  append(flags, {"-DTORCH_EXTENSION_NAME=" + id, "-DPy_LIMITED_API=3", "-DUSE_DISTRIBUTED",
                 "-DUSE_C10D_GLOO", "-DUSE_RPC", "-DUSE_TENSORPIPE"});
  if (variant.framework == Framework::torch_stable)
    flags.push_back(stable_abi_define(variant.version));
  if (variant.backend == "cuda") append(flags, {"-DUSE_CUDA=1", "-DUSE_C10D_NCCL"});
  if (variant.backend == "rocm") append(flags, {"-DUSE_ROCM=1", "-DUSE_C10D_NCCL"});
  if (variant.backend == "xpu") flags.emplace_back("-DUSE_XPU");
  return flags;
}

Strings target_defines(const TargetSpec& target, bool cuda) {
  Strings flags;
  if (target.backends.size() > 1) flags.push_back(backend_define(cuda ? "cuda" : "cpu"));
  if (target.abi3)
    flags.push_back(fmt::format("-DPy_LIMITED_API=0x03{:02X}0000", target.abi3->minor()));
  if (target.kind == TargetKind::torch) {
    std::string name = target.module.empty() ? target.name : target.module;
    name = replace_all(name.substr(name.rfind('.') + 1), "-", "_");
    append(flags, {"-DTORCH_API_INCLUDE_EXTENSION_H", "-DTORCH_EXTENSION_NAME=" + name});
  }
  if (target.stable_abi) flags.push_back(stable_abi_define(*target.stable_abi));
  // Torch declares its CUDA shims only then.
  if (target.stable_abi && cuda) flags.emplace_back("-DUSE_CUDA");
  for (const std::string& define : target.defines) flags.push_back("-D" + define);
  return flags;
}

Strings library_device_defines(Framework framework) {
  if (framework == Framework::tvm_ffi) return {};
  return {"-DENABLE_FP8", "-DONNX_NAMESPACE=onnx_c2"};
}

Strings target_device_defines(const TargetSpec& target) {
  if (target.kind != TargetKind::torch) return {};
  return {"-D__CUDA_NO_HALF_OPERATORS__", "-D__CUDA_NO_HALF_CONVERSIONS__",
          "-D__CUDA_NO_BFLOAT16_CONVERSIONS__", "-D__CUDA_NO_HALF2_OPERATORS__"};
}

}  // namespace km

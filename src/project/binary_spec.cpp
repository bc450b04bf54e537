
#include "project/binary_spec.hpp"

#include <cctype>

#include "compilers/flags.hpp"
#include "project/project.hpp"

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

// An id is known only once the sources have been read.
constexpr const char* kNameToCome = "_EXTENSION_NAME={id}";

Strings kernel_defines(const Project& project, const std::string& backend) {
  if (project.framework == Framework::tvm_ffi)
    return {backend_define(backend), fmt::format("-DTVM_FFI{}", kNameToCome)};
  Strings flags{backend_define(backend), fmt::format("-DTORCH{}", kNameToCome)};
  append(flags, {"-DPy_LIMITED_API=3", "-DUSE_DISTRIBUTED", "-DUSE_C10D_GLOO", "-DUSE_RPC",
                 "-DUSE_TENSORPIPE"});
  if (project.stable_abi.contains(backend))
    flags.push_back(stable_abi_define(project.stable_abi.at(backend)));
  if (backend == "cuda") append(flags, {"-DUSE_CUDA=1", "-DUSE_C10D_NCCL"});
  if (backend == "rocm") append(flags, {"-DUSE_ROCM=1", "-DUSE_C10D_NCCL"});
  if (backend == "xpu") flags.emplace_back("-DUSE_XPU");
  return flags;
}

Strings target_defines(const BinarySpec& target, const std::string& backend) {
  Strings flags;
  if (target.backends.size() > 1) flags.push_back(backend_define(backend));
  if (target.abi3)
    flags.push_back(fmt::format("-DPy_LIMITED_API=0x03{:02X}0000", target.abi3->minor()));
  if (target.kind == BinaryKind::torch) {
    std::string name = target.module.empty() ? target.name : target.module;
    name = replace_all(name.substr(name.rfind('.') + 1), "-", "_");
    append(flags, {"-DTORCH_API_INCLUDE_EXTENSION_H", "-DTORCH_EXTENSION_NAME=" + name});
  }
  if (target.stable_abi) flags.push_back(stable_abi_define(*target.stable_abi));
  // Torch declares its CUDA shims only then.
  if (target.stable_abi && backend == "cuda") flags.emplace_back("-DUSE_CUDA");
  return flags;
}

// Another version of the same code may be loaded for all to see. Its templates and kernels have the
// same names, and the loader would call those in place of ours.
std::string binding_flag(const BinarySpec& target, const std::vector<BinarySpec>& all) {
  if (has_effect(target.link.flags, kBindsSymbols)) return {};
  // A variable that a header defines must stay one for the library and its users.
  const bool linked = std::ranges::any_of(
      all, [&](const BinarySpec& other) { return contains(other.link.targets, target.name); });
  return linked ? "-Wl,-Bsymbolic-functions" : "-Wl,-Bsymbolic";
}

}  // namespace

Strings BinarySpec::defines_for(const std::string& backend, const std::string& id) const {
  Strings flags = defaults.defines.at(backend);
  for (std::string& flag : flags) flag = replace_all(flag, kNameToCome, "_EXTENSION_NAME=" + id);
  for (const std::string& define : defines) flags.push_back("-D" + define);
  return flags;
}

bool BinarySpec::is_for(const Variant& build) const {
  const auto holds = [&](const Condition& condition) { return condition.holds(build); };
  return (backends.empty() || contains(backends, build.backend)) &&
         std::ranges::all_of(when, holds) && std::ranges::none_of(unless, holds);
}

std::string BinarySpec::path(const std::string& cpu, const PythonVersion& python) const {
  const std::string ending = kind == BinaryKind::executable  ? ""
                             : module.empty()                ? ".so"
                             : abi3 && !python.free_threaded ? ".abi3.so"
                                                             : python.module_suffix(cpu);
  if (output.empty() && !module.empty()) return replace_all(module, ".", "/") + ending;
  return replace_all(replace_all(output, "{arch}", cpu), "{ext}", ending);
}

void fill_kernel_defaults(Project& project) {
  BinarySpec& kernel = project.kernel;
  const bool torch = project.framework != Framework::tvm_ffi;
  kernel.name = "library";
  kernel.kind = torch ? BinaryKind::torch : BinaryKind::tvm_ffi;
  kernel.in_variant = kernel.cuda = true;
  Defaults& defaults = kernel.defaults = {.include = {"csrc"},
                                          .registration_header = torch,
                                          .dialect = "gnu++",
                                          .binding_flag = binding_flag(kernel, {}),
                                          .links_toolkit = true};
  for (const std::string& backend : known_backends())
    defaults.defines[backend] = kernel_defines(project, backend);
  if (!torch) return;
  kernel.abi3 = Version(3, 9);
  defaults.device_defines = {"-DENABLE_FP8", "-DONNX_NAMESPACE=onnx_c2"};
  defaults.nvcc_flags = {"--expt-relaxed-constexpr", "--expt-extended-lambda"};
}

void fill_target_defaults(std::vector<BinarySpec>& targets) {
  for (BinarySpec& target : targets) {
    Defaults& defaults = target.defaults;
    for (const char* backend : {"cpu", "cuda"})
      defaults.defines[backend] = target_defines(target, backend);
    // Python's own flags have it, and setuptools passes those on.
    if (target.abi3 || target.full_python()) defaults.host_flags = {"-fwrapv"};
    if (target.kind == BinaryKind::executable) continue;
    drop_harmful_flags(target.link.flags);
    defaults.binding_flag = binding_flag(target, targets);
    if (target.kind != BinaryKind::torch) continue;
    defaults.device_defines = {"-D__CUDA_NO_HALF_OPERATORS__", "-D__CUDA_NO_HALF_CONVERSIONS__",
                               "-D__CUDA_NO_BFLOAT16_CONVERSIONS__",
                               "-D__CUDA_NO_HALF2_OPERATORS__"};
    defaults.nvcc_flags = {"--expt-relaxed-constexpr"};
    defaults.device_assertions = true;
  }
}

}  // namespace km

#include "plan/local_selection.hpp"

#include "base/error.hpp"
#include "base/machine.hpp"
#include "plan/python_only.hpp"

namespace km {
namespace {

// For a ROCm or XPU Torch. CPU kernels run in it too, but must not stand in for GPU kernels.
std::string backend_for_other_gpu(const Project& project, const Strings& backends,
                                  const std::string& own) {
  const bool has_own = contains(backends, own) || contains(project.backends, own);
  if (has_own && project.hub && project.kernels_of(own).empty()) return own;
  if (!has_own && !contains(backends, "cuda")) return "cpu";
  throw InputError(
      fmt::format("the active Torch is a build for {}, {}", own == "rocm" ? "ROCm" : "XPU",
                  has_own ? "which kernmill does not compile for"
                          : "and the project's GPU kernels are for CUDA"),
      fmt::format("{}name a backend, like `--backends cpu`",
                  has_own ? fmt::format("{}; or ", kExportBuildsIt) : ""));
}

}  // namespace

Selection select_local(const Project& project, const Table& table, Selection selection,
                       const HostFacts& active, const Archs& gpus) {
  Axes& axes = selection.axes;
  if (axes.backends.empty() && active.torch && active.backend != "cuda" &&
      falls_to_python(project, active.backend)) {
    axes.backends = {active.backend};
    return selection;
  }
  if (project.framework == Framework::torch && !active.torch) {
    throw InputError("--local builds for the active python3, which has no torch",
                     "activate an environment that has it, or name a version with --torch");
  }
  if (project.framework == Framework::torch && !active.torch_snapshot.empty() && !selection.host) {
    throw InputError(
        fmt::format("the active Torch is {}, which is no release, so its headers cannot be fetched",
                    active.torch_snapshot),
        "add `--toolchain host` to build against it, or name a release with --torch");
  }
  if (selection.product == Product::hub && project.framework != Framework::noarch &&
      is_free_threaded(active.python)) {
    throw InputError(
        "the active python3 is free-threaded, where `kernels` loads no variant that kernmill "
        "compiles",
        "build a wheel with `kernmill wheel --local`, or activate a Python with the GIL");
  }
  selection.local = true;
  if (active.torch && project.framework == Framework::torch) axes.torch = {*active.torch};
  if (active.torch && axes.cxx_abis.empty())
    axes.cxx_abis = {cxx_abi_name(active.torch_abi == StringAbi::cxx98)};
  if (axes.archs.empty()) axes.archs = gpus;
  axes.cpus = {host_cpu()};
  if (axes.python.empty() && active.python) axes.python = {*active.python};
  // Without a GPU, only the CPU variant can be tried.
  const bool can_run = !gpus.empty() && (active.cuda || !active.torch);
  if (axes.backends.empty()) {
    const Strings& backends = project.hub ? project.backends : project.matrix.backends;
    const bool cuda = contains(backends, "cuda") && (can_run || !contains(backends, "cpu"));
    axes.backends = {cuda ? "cuda" : "cpu"};
    if (is_one_of(active.backend, {"rocm", "xpu"}) &&
        (project.hub || project.framework == Framework::torch))
      axes.backends = {backend_for_other_gpu(project, backends, active.backend)};
  }
  if (axes.cuda.empty() && !selection.host && contains(axes.backends, "cuda")) {
    axes.cuda = {active.cuda.value_or(
        (project.matrix.cuda.empty() ? table.tvm_ffi_cuda : project.matrix.cuda)[0])};
  }
  return selection;
}

}  // namespace km

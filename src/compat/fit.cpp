#include "compat/fit.hpp"

#include <gnu/libc-version.h>

#include "base/machine.hpp"
#include "formats/gpu_support.hpp"
#include "pypack/manylinux.hpp"

namespace km {
namespace {

using Part = Mismatch::Part;

// As an installer decides, for a tag like "cp310-abi3-manylinux_2_28_x86_64".
bool takes_tag(const Machine& machine, const std::string& tag) {
  const Strings parts = split(tag, "-");
  const std::string& abi = parts.at(1);
  const std::string& platform = parts.at(2);
  const auto glibc = parse_policy(platform);
  const bool any = platform == "any";
  if (!any && platform != "linux_" + machine.cpu &&
      !(glibc && glibc <= machine.glibc && platform.ends_with("_" + machine.cpu)))
    return false;
  const PythonVersion& python = *machine.python;
  if (parts[0] == "py3") return abi == "none";
  const auto minor = parse_number(parts[0].substr(std::min<size_t>(3, parts[0].size())));
  if (!minor || *minor > static_cast<uint64_t>(python.number.minor())) return false;
  if (parts[0].starts_with("py3")) return abi == "none";
  if (!parts[0].starts_with("cp3")) return false;
  if (abi == (python.free_threaded ? "abi3t" : "abi3")) return !any && *minor >= 2;
  return parts[0] == "cp" + python.number.compact() &&
         (abi == "none" || (abi == "cp" + python.compact() && !any));
}

class Fitter {
 public:
  Fitter(const Claims& claims, const Machine& machine, const FitPolicy& policy)
      : claims_(claims), machine_(machine), policy_(policy) {}

  std::vector<Mismatch> run() {
    if (!is_one_of(claims_.os, {"", "any", "linux"}))
      add(Part::platform, "is for {}, not linux", claims_.os);
    if (!claims_.cpu.empty() && claims_.cpu != machine_.cpu)
      add(Part::platform, "is for {}, not {}", claims_.cpu, machine_.cpu);
    const bool compiled = claims_.os != "any";
    if (!compiled && !policy_.in_python)
      add(Part::python, "is Python alone, with no library to load");
    if (policy_.in_python && machine_.python) check_python(*machine_.python);
    if (compiled || policy_.torch_sets_backend) {
      if (claims_.has_torch()) check_torch();
      if (claims_.tvm_ffi && !policy_.installs_tvm_ffi) check_tvm_ffi();
      if (claims_.has_torch() || !claims_.is_wheel() || !policy_.wheels_as_pip) check_backend();
    }
    if (compiled && claims_.cuda) check_driver({claims_.cuda->major(), 0});
    if (claims_.archs && !claims_.archs->empty() && !machine_.gpus.empty()) check_archs();
    return std::move(found_);
  }

 private:
  template <class... Args>
  void add(Part part, fmt::format_string<Args...> text, Args&&... args) {
    found_.push_back({part, fmt::format(text, std::forward<Args>(args)...)});
  }

  void check_python(const PythonVersion& python) {
    if (claims_.is_wheel()) {
      if (std::ranges::none_of(claims_.tags, [&](auto& tag) { return takes_tag(machine_, tag); })) {
        add(Part::python, "has no tag that Python {} takes with glibc {}", python.str(),
            machine_.glibc.str());
      }
      if (!claims_.python_range.admits(python.number))
        add(Part::python, "requires Python{}, not {}", claims_.python_range.str(), python.str());
    } else if (const auto& claim = claims_.python) {
      if (python.free_threaded && !claim->free_threaded())
        add(Part::python, "is for a Python with the GIL, not {}", python.str());
      if (claim->version > python.number)
        add(Part::python, "needs Python {} or later, not {}", claim->version->str(), python.str());
    }
  }

  void check_torch() {
    if (!machine_.torch) {
      // A wheel may require Torch for its Python code alone; its library will tell.
      if (claims_.is_wheel() && !policy_.in_python) return;
      return add(Part::framework, "needs Torch, {}",
                 policy_.in_python ? "and there is none" : "which this program lacks");
    }
    const Version here = machine_.torch->series();
    if (!claims_.torch.empty() && claims_.torch[0].series() != here)
      add(Part::framework, "is for Torch {}, not {}", claims_.torch[0].series().str(), here.str());
    if (claims_.stable_abi > here)
      add(Part::framework, "needs Torch {} or later, not {}", claims_.stable_abi->str(),
          here.str());
    if (const auto& range = claims_.torch_range; range && !range->admits(*machine_.torch))
      add(Part::framework, "requires torch{}, not {}", range->str(), machine_.torch->str());
    if (claims_.string_abi != StringAbi::unknown && claims_.string_abi != machine_.torch_abi)
      add(Part::framework, "is for another C++ ABI than this Torch has");
  }

  void check_tvm_ffi() {
    if (!machine_.tvm_ffi) {
      add(Part::framework, "needs TVM-FFI: {}", machine_.why_no_tvm_ffi);
    } else if (const Version here = machine_.tvm_ffi->series(); claims_.tvm_ffi != here) {
      add(Part::framework, "is for TVM-FFI {}, not {}", claims_.tvm_ffi->str(), here.str());
    }
  }

  void check_backend() {
    const std::string& backend = claims_.backend;
    if (is_one_of(backend, {"", "cpu", "universal"})) return;
    const bool held = policy_.torch_sets_backend || (backend == "cuda" && claims_.has_torch());
    const bool any_version = backend == "cuda" || claims_.compute.empty();
    if (held && !machine_.backend.empty() &&
        (backend != machine_.backend ||
         !(any_version || compute_fits(claims_.compute, machine_.compute)))) {
      add(Part::framework, "is for {}, and this Torch is for {}",
          claims_.compute.empty() ? backend : claims_.compute, machine_.compute);
    } else if (machine_.cuda && !cuda_fits(claims_, *machine_.cuda, policy_)) {
      add(Part::framework, "is for CUDA {}, which does not run with {}", claims_.cuda->str(),
          machine_.cuda->str());
    }
  }

  // A program runs on any driver of its major version.
  void check_driver(const Version& first) {
    if (!machine_.driver_cuda || driver_serves(machine_, first).value_or(true)) return;
    add(Part::driver, "needs {} for CUDA {}, and this one serves up to {}",
        driver_is_known(first) ? fmt::format("driver {}", driver_for_cuda(first)) : "a driver",
        first.major(), machine_.driver_cuda->str());
  }

  void check_archs() {
    const auto runs = [&](const Arch& gpu) { return any_runs(*claims_.archs, gpu); };
    if (std::ranges::any_of(machine_.gpus, runs)) return;
    add(Part::gpu, "has archs {}, and none runs on a GPU of capability {}",
        join(to_strings(merge_archs(*claims_.archs)), ", "),
        join(to_strings(machine_.gpus), " or "));
  }

  const Claims& claims_;
  const Machine& machine_;
  const FitPolicy& policy_;
  std::vector<Mismatch> found_;
};

}  // namespace

Machine this_machine() {
  return {.cpu = host_cpu(),
          .glibc = Version::parse(gnu_get_libc_version()).value_or(Version(2, 28))};
}

std::vector<Mismatch> fit(const Claims& claims, const Machine& machine, const FitPolicy& policy) {
  return Fitter(claims, machine, policy).run();
}

std::string first_reason(const std::vector<Mismatch>& all, const std::vector<Part>& parts) {
  const auto first = std::ranges::find_first_of(all, parts, {}, &Mismatch::part);
  return first == all.end() ? "" : first->reason;
}

bool cuda_fits(const Claims& claims, const Version& runtime, const FitPolicy& policy) {
  return !claims.cuda || (claims.cuda->major() == runtime.major() &&
                          ((claims.is_wheel() && policy.wheels_as_pip) || claims.cuda <= runtime));
}

bool compute_fits(std::string_view built, std::string_view active) {
  // A later minor version of ROCm will do; that is the last digit.
  if (!built.starts_with("rocm") || built.size() != active.size()) return built == active;
  return active.starts_with(built.substr(0, built.size() - 1)) && built <= active;
}

std::optional<bool> driver_serves(const Machine& machine, const Version& cuda) {
  if (machine.driver_cuda >= cuda) return true;
  if (!machine.driver) return !machine.driver_cuda;
  if (*machine.driver < driver_for_cuda(cuda)) return false;
  if (driver_is_known(cuda)) return true;
  // Past the end of the table, only the driver's own word can say yes.
  return machine.driver_cuda ? std::optional(false) : std::nullopt;
}

std::optional<Version> cuda_to_run(const FatbinShape& shape, const Arch& gpu) {
  if (shape.has_machine_code(gpu)) return shape.zstd ? cuda_of_zstd_fatbins() : Version();
  const auto ptx = shape.ptx_for(gpu);
  return ptx ? std::optional(cuda_of_ptx(*ptx)) : std::nullopt;
}

}  // namespace km

#include "loader/system.hpp"

#include <gnu/libc-version.h>

#include "base/error.hpp"
#include "base/machine.hpp"
#include "loader/gpu.hpp"

namespace km::loader {
namespace {

struct Driver {
  std::optional<Version> cuda;
  std::optional<Arch> gpu;
};

Driver ask_driver(std::optional<int> index) {
  if (const auto gpu = find_gpu(index)) return {gpu->driver, gpu->arch};
  if (index) {
    throw InputError(fmt::format("there is no CUDA device {}", *index),
                     "check the driver and CUDA_VISIBLE_DEVICES, or leave `device` out");
  }
  return {};
}

Frameworks stated_frameworks(const Request& request, Frameworks frameworks) {
  if (request.torch.given) {
    // Nothing else is known of another Torch than the one that was found.
    const auto torch = request.torch.value;
    if (!torch || !frameworks.torch || torch->series() != frameworks.torch->series())
      frameworks.torch_cuda.reset();
    frameworks.torch = torch;
  }
  if (request.torch_abi != StringAbi::unknown) frameworks.torch_abi = request.torch_abi;
  frameworks.tvm_ffi = request.tvm_ffi.or_else(frameworks.tvm_ffi);
  return frameworks;
}

}  // namespace

std::string System::str() const {
  Strings facts{cpu, "glibc " + glibc.str()};
  if (frameworks.torch) facts.push_back("Torch " + frameworks.torch->series().str());
  if (backend != "cuda") {
    facts.push_back(backend_is_asked    ? compute + " backend"
                    : torch_is_cpu_only ? "which has no CUDA"
                                        : "no usable GPU");
    return join(facts, ", ");
  }
  if (cuda) facts.push_back("CUDA " + cuda->str());
  if (driver) facts.push_back("a driver for CUDA " + driver->str());
  facts.push_back(gpu ? fmt::format("a GPU of capability {}", gpu->str()) : "no GPU");
  return join(facts, ", ");
}

System describe_system(const Request& request, const Frameworks& found) {
  System system{.cpu = request.cpu.empty() ? host_cpu() : request.cpu,
                .glibc = request.glibc.value_or(
                    Version::parse(gnu_get_libc_version()).value_or(Version(2, 28))),
                .frameworks = stated_frameworks(request, found),
                .python = request.python};
  std::string backend = request.backend;
  if (backend.empty() && (request.cuda || request.gpu.value || request.device)) backend = "cuda";
  system.backend_is_asked = !backend.empty();
  system.cuda = request.cuda ? request.cuda : system.frameworks.torch_cuda;
  system.torch_is_cpu_only = found.torch && !request.torch.given && !system.cuda;
  if (backend.empty() && system.torch_is_cpu_only) backend = "cpu";

  if (backend.empty() || backend == "cuda") {
    // A GPU that is described is not under this machine's driver.
    const Driver here = request.gpu.given ? Driver() : ask_driver(request.device);
    system.gpu = request.gpu.or_else(here.gpu);
    system.driver = request.driver.or_else(here.cuda);
    if (backend.empty()) backend = system.gpu || system.cuda || system.driver ? "cuda" : "cpu";
  }
  system.or_cpu = !system.backend_is_asked && !system.gpu && !system.driver;
  system.compute = backend;
  system.backend = backend.substr(0, backend.find_first_of("0123456789"));
  return system;
}

}  // namespace km::loader

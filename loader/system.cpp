#include "loader/system.hpp"

#include "base/error.hpp"
#include "loader/gpu.hpp"

namespace km::loader {
namespace {

void take_stated_facts(const Request& request, Machine& machine) {
  if (!request.cpu.empty()) machine.cpu = request.cpu;
  machine.glibc = request.glibc.value_or(machine.glibc);
  if (request.torch.given) {
    // Nothing else is known of another Torch than the one that was found.
    const auto torch = request.torch.value;
    if (!torch || !machine.torch || torch->series() != machine.torch->series())
      machine.cuda.reset();
    machine.torch = torch;
  }
  if (request.cuda) machine.cuda = request.cuda;
  if (request.cuda || request.torch.given) machine.backend = machine.compute = "";
  if (request.torch_abi != StringAbi::unknown) machine.torch_abi = request.torch_abi;
  machine.tvm_ffi = request.tvm_ffi.or_else(machine.tvm_ffi);
}

void add_gpu(const Request& request, Machine& machine) {
  // A GPU that is described is not under this machine's driver.
  const auto here = request.gpu.given ? std::nullopt : find_gpu(request.device);
  if (!here && !request.gpu.given && request.device) {
    throw InputError(fmt::format("there is no CUDA device {}", *request.device),
                     "check the driver and CUDA_VISIBLE_DEVICES, or leave `device` out");
  }
  if (here || request.gpu.value) machine.gpus = {here ? here->arch : *request.gpu.value};
  machine.driver_cuda = request.driver.or_else(here ? std::optional(here->driver) : std::nullopt);
}

}  // namespace

std::string System::str() const {
  Strings facts{cpu, "glibc " + glibc.str()};
  if (torch) facts.push_back("Torch " + torch->series().str());
  if (wanted_backend != "cuda") {
    facts.push_back(backend_is_asked || wanted_backend != "cpu" ? wanted_compute + " backend"
                    : backend == "cpu"                          ? "which has no CUDA"
                                                                : "no usable GPU");
    return join(facts, ", ");
  }
  if (cuda) facts.push_back("CUDA " + cuda->str());
  if (driver_cuda) facts.push_back("a driver for CUDA " + driver_cuda->str());
  facts.push_back(gpus.empty() ? "no GPU" : "a GPU of capability " + gpus[0].str());
  return join(facts, ", ");
}

System describe_system(const Request& request, const Machine& found) {
  System system{found, {.in_python = request.python}};
  take_stated_facts(request, system);
  std::string wanted = request.backend;
  if (wanted.empty() && (request.cuda || request.gpu.value || request.device)) wanted = "cuda";
  system.backend_is_asked = !wanted.empty();
  if (wanted.empty() && system.backend != "cuda") wanted = system.compute;
  if (wanted.empty() || wanted == "cuda") add_gpu(request, system);
  const bool has_gpu = !system.gpus.empty() || system.driver_cuda;
  if (wanted.empty()) wanted = has_gpu || system.cuda ? "cuda" : "cpu";
  system.or_cpu = !system.backend_is_asked && !has_gpu && is_one_of(wanted, {"cpu", "cuda"});
  system.wanted_compute = wanted;
  system.wanted_backend = wanted.substr(0, wanted.find_first_of("0123456789"));
  return system;
}

}  // namespace km::loader

// The driver takes code from each fatbin on its own, when one of its kernels is first launched. So
// a library can load, and still fail in one call. Fatbins are therefore judged apart, in groups of
// equal archs, and one without kernels is passed over.
#include "audit/checks.hpp"
#include "audit/usage.hpp"
#include "formats/gpu_support.hpp"

namespace km {
namespace {

Strings describe(const std::vector<std::pair<std::string, const FatbinGroup*>>& groups) {
  Strings evidence;
  for (const auto& [text, group] : groups) {
    // Spelling is dear, and later lines are only counted.
    const bool named = !group->kernels.empty() && evidence.size() <= 20;
    const Strings kernel = named ? spell({*group->kernels.begin()}) : Strings{};
    evidence.push_back(fmt::format("{} with {}{}", count_of(group->count, "fatbin"), text,
                                   kernel.empty() ? "" : ", holding " + kernel[0]));
  }
  return few(evidence);
}

void check_declared(const Artifact& artifact, const Archs& declared, Findings& findings) {
  Archs real;
  for (const Binary& binary : artifact.binaries) append(real, binary.device.archs());
  real = merge_archs(real);
  Strings evidence;
  for (const Arch& arch : declared) {
    const auto found = std::ranges::find(real, arch.code(), &Arch::code);
    if (found == real.end() || (arch.ptx && !found->ptx))
      evidence.push_back(arch.str() + " is declared, but is not there");
  }
  for (const Arch& arch : real) {
    if (std::ranges::count(declared, arch.code(), &Arch::code) == 0)
      evidence.push_back(arch.str() + " is there, but is not declared");
  }
  if (evidence.empty()) return;
  findings.push_back({"gpu-archs", "",
                      fmt::format("declares archs {}, but has {}", join(to_strings(declared), " "),
                                  real.empty() ? "no device code" : join(to_strings(real), " ")),
                      few(evidence), "build for the archs that are declared, or correct the list"});
}

void check_even(const Binary& binary, Findings& findings) {
  Archs all;
  for (const auto& [shape, group] : binary.device.groups) {
    if (group.has_kernels()) append(all, shape.archs());
  }
  std::vector<std::pair<std::string, const FatbinGroup*>> narrower;
  for (const auto& [shape, group] : binary.device.groups) {
    Strings lacking;
    for (const Arch& arch : merge_archs(all)) {
      if (!cuda_to_run(shape, arch)) append_new(lacking, {Arch{arch.number}.str()});
    }
    if (group.has_kernels() && !lacking.empty())
      narrower.emplace_back(fmt::format("{} and nothing for {}", shape.str(), join(lacking, " ")),
                            &group);
  }
  if (narrower.empty()) return;
  findings.push_back({"gpu-uneven", binary.path,
                      "has kernels that run on fewer GPUs than its others", describe(narrower),
                      "call those only on the GPUs that they are for, or compile them for all"});
}

// Holds what needs some CUDA version to the driver that was asked about, if any.
class DriverCheck {
 public:
  DriverCheck(const Machine& machine, Findings& findings)
      : machine_(machine), findings_(findings) {}

  bool is_too_old(const Version& cuda) const {
    if (const auto serves = driver_serves(machine_, cuda)) return !*serves;
    if (std::ranges::count(findings_, "driver-unknown", &Finding::code) > 0) return false;
    findings_.push_back({"driver-unknown",
                         "",
                         fmt::format("needs a driver after {}, and whether {} will do is not known",
                                     driver_for_cuda(cuda) - 1, *machine_.driver),
                         {},
                         "run `kernmill doctor` on that machine, or upgrade kernmill"});
    return false;
  }

  // "driver 580, not 570".
  std::string shortfall(const Version& cuda, std::string_view where = {}) const {
    const std::string needed = driver_is_known(cuda)
                                   ? fmt::format("driver {}", driver_for_cuda(cuda))
                                   : fmt::format("a driver after {}", driver_for_cuda(cuda) - 1);
    return fmt::format("{}{}, not {}", needed, where, machine_.driver.value_or(0));
  }

 private:
  const Machine& machine_;
  Findings& findings_;
};

void check_gpu(const Binary& binary, const Arch& gpu, const DriverCheck& driver,
               Findings& findings) {
  std::vector<std::pair<std::string, const FatbinGroup*>> lacking;
  std::vector<std::pair<std::string, const FatbinGroup*>> too_new;
  size_t failing = 0;
  size_t total = 0;
  Version wanted;
  for (const auto& [shape, group] : binary.device.groups) {
    if (!group.has_kernels()) continue;
    total += group.count;
    const auto needed = cuda_to_run(shape, gpu);
    if (!needed) {
      lacking.emplace_back(shape.str(), &group);
      failing += group.count;
      continue;
    }
    if (!driver.is_too_old(*needed)) continue;
    wanted = std::max(wanted, *needed);
    too_new.emplace_back(shape.has_machine_code(gpu)
                             ? "zstd compression"
                             : fmt::format("only PTX {} for it", shape.ptx_for(gpu)->str()),
                         &group);
  }
  if (!lacking.empty()) {
    findings.push_back(
        {"gpu-not-covered", binary.path,
         fmt::format(
             "has no code for a {} GPU in {} of {}, so those give `no kernel image is available`",
             gpu.str(), failing, count_of(total, "fatbin")),
         describe(lacking),
         fmt::format("{}add {} to its archs, or +PTX to a lower one without a suffix",
                     gpu.is_jetson() ? "a Jetson runs no other GPU's machine code: " : "",
                     gpu.str())});
  }
  if (!too_new.empty()) {
    findings.push_back(
        {"driver-too-old", binary.path,
         "needs " + driver.shortfall(wanted, fmt::format(" on a {} GPU", gpu.str())),
         describe(too_new),
         fmt::format("update the driver, or build for {} with an older toolkit", gpu.str())});
  }
}

void check_driver(const Binary& binary, const DriverCheck& driver, Findings& findings) {
  for (const auto& [major, evidence] : cuda_uses(binary)) {
    if (!driver.is_too_old({major, 0})) continue;
    findings.push_back(
        {"driver-too-old",
         binary.path,
         fmt::format("is built with CUDA {}, which needs {}", major, driver.shortfall({major, 0})),
         {evidence},
         "update the driver, or use a build for an older CUDA major version"});
    return;
  }
}

}  // namespace

void check_archs(const Artifact& artifact, Findings& findings) {
  if (artifact.claims.archs && !artifact.binaries.empty())
    check_declared(artifact, *artifact.claims.archs, findings);
  for (const Binary& binary : artifact.binaries) check_even(binary, findings);
}

void check_gpus(const Artifact& artifact, const Machine& machine, Findings& findings) {
  const DriverCheck driver(machine, findings);
  bool any_code = false;
  for (const Binary& binary : artifact.binaries) {
    any_code = any_code || !binary.device.groups.empty();
    check_driver(binary, driver, findings);
    for (const Arch& gpu : machine.gpus) check_gpu(binary, gpu, driver, findings);
  }
  if (!any_code) return;
  for (const Arch& gpu : machine.gpus) {
    const Version cuda = cuda_of_gpu(gpu);
    // A driver that shows a GPU serves it.
    if ((machine.driver_cuda && !driver_is_known(cuda)) || !driver.is_too_old(cuda)) continue;
    findings.push_back(
        {"driver-too-old",
         "",
         fmt::format("cannot run on a {} GPU, which needs {}", gpu.str(), driver.shortfall(cuda)),
         {},
         "update the driver"});
  }
}

}  // namespace km

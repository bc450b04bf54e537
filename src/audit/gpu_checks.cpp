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

bool has_machine_code(const FatbinShape& shape, const Arch& gpu) {
  return std::ranges::any_of(shape.machine_code,
                             [&](const Arch& code) { return machine_code_runs(code, gpu); });
}

// The oldest PTX that serves the GPU.
std::optional<Version> ptx_for(const FatbinShape& shape, const Arch& gpu) {
  std::optional<Version> oldest;
  for (const PtxCode& code : shape.ptx) {
    if (ptx_runs(code.arch, gpu) && (!oldest || code.version < oldest)) oldest = code.version;
  }
  return oldest;
}

bool serves(const FatbinShape& shape, const Arch& gpu) {
  return has_machine_code(shape, gpu) || ptx_for(shape, gpu);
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
      if (!serves(shape, arch)) append_new(lacking, {Arch{arch.number}.str()});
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

void check_gpu(const Binary& binary, const Arch& gpu, std::optional<int> driver,
               Findings& findings) {
  std::vector<std::pair<std::string, const FatbinGroup*>> lacking;
  std::vector<std::pair<std::string, const FatbinGroup*>> too_new;
  size_t failing = 0;
  size_t total = 0;
  int wanted = 0;
  for (const auto& [shape, group] : binary.device.groups) {
    if (!group.has_kernels()) continue;
    total += group.count;
    if (!serves(shape, gpu)) {
      lacking.emplace_back(shape.str(), &group);
      failing += group.count;
      continue;
    }
    const bool compiled = has_machine_code(shape, gpu);
    const int needed = compiled ? (shape.zstd ? driver_for_zstd_fatbins() : 0)
                                : driver_for_ptx(*ptx_for(shape, gpu));
    if (!driver || *driver >= needed) continue;
    wanted = std::max(wanted, needed);
    too_new.emplace_back(compiled ? "zstd compression"
                                  : fmt::format("only PTX {} for it", ptx_for(shape, gpu)->str()),
                         &group);
  }
  if (!lacking.empty()) {
    findings.push_back(
        {"gpu-not-covered", binary.path,
         fmt::format(
             "has no code for a {} GPU in {} of {}, so those give `no kernel image is available`",
             gpu.str(), failing, count_of(total, "fatbin")),
         describe(lacking),
         fmt::format("add {} to its archs, or +PTX to a lower one without a suffix", gpu.str())});
  }
  if (!too_new.empty()) {
    findings.push_back(
        {"driver-too-old", binary.path,
         fmt::format("needs driver {} on a {} GPU, not {}", wanted, gpu.str(), *driver),
         describe(too_new),
         fmt::format("update the driver, or build for {} with an older toolkit", gpu.str())});
  }
}

void check_driver(const Binary& binary, int driver, Findings& findings) {
  for (const auto& [major, evidence] : cuda_uses(binary)) {
    const int needed = driver_for_cuda({major, 0});
    if (driver >= needed) continue;
    findings.push_back(
        {"driver-too-old",
         binary.path,
         fmt::format("is built with CUDA {}, which needs driver {}, not {}", major, needed, driver),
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

void check_gpus(const Artifact& artifact, const Archs& gpus, std::optional<int> driver,
                Findings& findings) {
  bool any_code = false;
  for (const Binary& binary : artifact.binaries) {
    any_code = any_code || !binary.device.groups.empty();
    if (driver) check_driver(binary, *driver, findings);
    for (const Arch& gpu : gpus) check_gpu(binary, gpu, driver, findings);
  }
  for (const Arch& gpu : any_code&& driver ? gpus : Archs{}) {
    if (*driver >= driver_for_gpu(gpu)) continue;
    findings.push_back({"driver-too-old",
                        "",
                        fmt::format("cannot run on a {} GPU with driver {}: that GPU needs {}",
                                    gpu.str(), *driver, driver_for_gpu(gpu)),
                        {},
                        "update the driver"});
  }
}

}  // namespace km

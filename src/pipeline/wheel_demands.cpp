#include "pipeline/wheel_demands.hpp"

#include "audit/finding.hpp"
#include "base/console.hpp"
#include "base/error.hpp"
#include "formats/cuda_libraries.hpp"
#include "pipeline/link_cpu.hpp"
#include "project/requirements.hpp"

namespace km {

std::string true_platform(const std::vector<WideCode>& code, const std::string& cpu,
                          const std::string& platform, bool named, std::string_view how_to_allow,
                          Strings& said) {
  const auto wide = std::ranges::find_if(
      code, [](const WideCode& some) { return !some.guarded || is_native_flag(some.flag); });
  if (platform == "linux" || wide == code.end()) return platform;
  const std::string why = fmt::format("{} is compiled with {}, and not every {} CPU could run it",
                                      wide->subject, wide->flag, cpu);
  const std::string way =
      is_native_flag(wide->flag)
          ? "drop the flag"
          : fmt::format(
                "drop the flag, or, if the package tests the CPU before it loads that file, {}",
                how_to_allow);
  if (named) {
    throw InputError(fmt::format("the wheel cannot be tagged {}: {}", platform, why),
                     "use `--platform linux`, or " + way);
  }
  if (!contains(said, why)) {
    console::warning(fmt::format("the wheel is tagged linux: {}\nfor a manylinux tag, {}",
                                 said.emplace_back(why), way));
  }
  return "linux";
}

// A build.toml may give one table wider instructions and choose at run time; a target's flags reach
// all its files.
std::string true_platform(const Cell& cell, const std::string& platform, bool named,
                          Strings& said) {
  if (platform == "linux") return platform;
  std::vector<WideCode> code;
  for (const CellBinary& binary : cell.binaries) {
    const std::string flag = wide_cpu_flag(binary, cell.project->root);
    if (flag.empty()) continue;
    const bool kernel = binary.spec->in_variant;
    code.push_back({kernel ? "the kernel" : "the target " + binary.spec->name, flag,
                    kernel || contains(allowed_codes(cell.project->root), "manylinux-isa")});
  }
  return true_platform(code, cell.needs.cpu, platform, named,
                       "list \"manylinux-isa\" under `allow` in [tool.kernmill.audit]", said);
}

void require_nvidia_wheels(WheelPlan& wheel, const Distribution& distribution) {
  const Cell& cell = *wheel.cell;
  const bool fixed =
      distribution.backend().string_or("") == kBackend && !distribution.is_dynamic("dependencies");
  if (!cell.needs.cuda || fixed ||
      contains(allowed_codes(distribution.root), "undeclared-dependency"))
    return;
  Requirements own = read_requirements(distribution).narrowed(wheel.flavor);
  own.extras[""] = own.scopes["all"];
  Strings named;
  for (const auto& [extra, list] : own.extras) {
    for (const Requirement& requirement : list) named.push_back(canonical_name(requirement.name));
  }
  const bool torch = contains(named, "torch") || std::ranges::any_of(cell.binaries, [](auto& b) {
                       return b.needs.torch.has_value();
                     });
  for (const CellBinary& binary : cell.binaries) {
    if (!binary.needs.cuda) continue;
    for (const std::string& name : binary.spec->link.libraries) {
      const CudaLibrary* library = cuda_library(name);
      if (library == nullptr || library->of_driver() || (torch && library->with_torch) ||
          std::ranges::any_of(named, [&](const std::string& package) {
            return has_any(package, {library->package, "cuda-toolkit"});
          }))
        continue;
      append_new(wheel.requirements, {library->requirement(cell.needs.cuda->major())});
    }
  }
}

}  // namespace km

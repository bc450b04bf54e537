#include "dropin/build_checks.hpp"

#include "dropin/elf_marks.hpp"

namespace km {
namespace {

void check_origin(const StagedWheel& wheel, const Ledger& ledger, Findings& findings) {
  for (const Binary& binary : wheel.binaries()) {
    const auto link = ledger.of(Event::link).find(build_id_of(wheel.dir() / binary.path));
    if (link == ledger.of(Event::link).end()) {
      findings.push_back({"not-built-here",
                          binary.path,
                          "is prebuilt: no link by gcc, g++ or nvcc in this build made it",
                          {},
                          "if the script downloads it, set the variable that makes it compile; if "
                          "an earlier build left it, remove it"});
    } else if (!link->second.empty()) {
      throw Error(fmt::format("{}: {}", binary.path, link->second),
                  "build for this machine alone with `--toolchain host`");
    }
  }
}

void check_modules(const StagedWheel& wheel, const BackendResult& built, Findings& findings) {
  const auto lacks = [&](const std::string& message) {
    findings.push_back({"not-compiled", "", message, {}, "see why with -v"});
  };
  for (const std::string& name : built.failed_extensions)
    lacks(fmt::format("lacks the optional extension {}, which failed to build", name));
  if (built.failed_extensions.empty() && wheel.binaries().empty() &&
      !built.wheel.native().ends_with("-any.whl"))
    lacks("is tagged for a platform, but has no native file");
}

bool serves(const Archs& built, const Arch& wanted) {
  const auto is_ptx = [&](const Arch& arch) { return arch.ptx && arch.number <= wanted.number; };
  return any_runs(built, Arch{wanted.number}) &&
         (!wanted.ptx || std::ranges::any_of(built, is_ptx)) &&
         (wanted.suffix == 0 || std::ranges::count(built, wanted.number, &Arch::number) > 0);
}

}  // namespace

Archs kernel_archs(const StagedWheel& wheel) {
  Archs archs;
  for (const Binary& binary : wheel.binaries()) {
    for (const auto& [shape, group] : binary.device.groups) {
      if (group.has_kernels()) append(archs, shape.archs());
    }
  }
  return merge_archs(archs);
}

Findings check_build(const StagedWheel& wheel, const BackendResult& result,
                     const Expected& expected) {
  Findings findings;
  check_origin(wheel, result.ledger, findings);
  check_modules(wheel, result, findings);
  const bool any_fatbin = std::ranges::any_of(
      wheel.binaries(), [](const Binary& binary) { return !binary.device.groups.empty(); });
  if (expected.device_code && !any_fatbin) {
    findings.push_back({"no-device-code",
                        "",
                        "has no device code, though the project has .cu files",
                        {},
                        "set the variable or the -C setting that makes its script build for CUDA, "
                        "or pass `--backends cpu`"});
  }
  const Archs built = kernel_archs(wheel);
  Archs missing = expected.archs;
  std::erase_if(missing, [&](const Arch& arch) { return built.empty() || serves(built, arch); });
  if (missing.empty()) return findings;
  findings.push_back({"gpu-archs",
                      "",
                      fmt::format("has no code for {}, which was asked for; it has {}",
                                  join(to_strings(missing), " "), join(to_strings(built), " ")),
                      {},
                      "its script compiles only for other GPUs: set the variable that holds its "
                      "list, or ask for other archs"});
  return findings;
}

}  // namespace km

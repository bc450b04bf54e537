// The checks on an artifact's binaries. Each decides from values, and adds to `findings`.
#pragma once

#include "audit/linkage.hpp"
#include "audit/runtime.hpp"
#include "compat/fit.hpp"
#include "pypack/manylinux.hpp"

namespace km {

// For a binary that needs a sanitizer's runtime.
inline constexpr std::string_view kSanitizerFix =
    "it is compiled with -fsanitize, whose runtime users lack: drop that flag, or build for this "
    "machine with `--toolchain host`, and --debug or --editable";

// Whether it is for the system and CPU that are claimed.
bool fits(const Binary& binary, const Claims& claims);
// System and CPU, manylinux symbol versions, search paths, stack and alignment.
void check_platform(const Artifact& artifact, Findings& findings);
// The oldest policy whose symbol versions and bans all the Linux binaries meet.
std::optional<Policy> lowest_policy(const Artifact& artifact);

// Whether each needed library will be there, and what must not be bundled.
void check_libraries(const Artifact& artifact, const Linkage& linkage, Findings& findings);

void check_python_abi(const Artifact& artifact, Findings& findings);

// The stable ABI, the string ABI and the CUDA major, against the claims and each Torch.
void check_framework_labels(const Artifact& artifact, const Linkage& linkage,
                            const std::vector<Runtime>& runtimes, Findings& findings);

// Whether every import resolves in each runtime. `provided` has, by path, patterns of symbols that
// the user says will be there.
void check_imports(const Artifact& artifact, const Linkage& linkage,
                   const std::vector<Runtime>& runtimes,
                   const std::map<std::string, Strings>& provided, Findings& findings);

// Declared archs against real ones, and fatbins against each other.
void check_archs(const Artifact& artifact, Findings& findings);
// With no GPU, only the driver is judged.
void check_gpus(const Artifact& artifact, const Machine& machine, Findings& findings);

}  // namespace km

#include "audit/checks.hpp"
#include "audit/known_libraries.hpp"
#include "audit/usage.hpp"

namespace km {
namespace {

// The oldest Torch that the artifact says it loads in.
std::optional<Version> promised_floor(const Claims& claims) {
  if (claims.stable_abi) return claims.stable_abi;
  const auto claimed = claimed_torch(claims, {});
  return claimed.empty() ? std::nullopt : std::optional(std::ranges::min(claimed).series());
}

void check_stable_abi(const Binary& binary, const InterfaceUse& use, const Claims& claims,
                      Findings& findings) {
  if (claims.stable_abi && !use.unstable.empty()) {
    findings.push_back(
        {"torch-stable-abi", binary.path, "imports what is not part of Torch's stable ABI",
         few_symbols(use.unstable),
         "use only torch/csrc/stable and torch/headeronly, or build for each Torch"});
  }
  const auto floor = promised_floor(claims);
  if (!floor || (!claims.stable_abi && !use.stable())) return;
  Strings newer;
  for (const Import& import : binary.imports) {
    const auto since = import.weak ? std::nullopt : torch_shim_since(import.name);
    if (since > floor) newer.push_back(fmt::format("{} (since {})", import.name, since->str()));
  }
  if (newer.empty()) return;
  findings.push_back(
      {"torch-stable-abi", binary.path,
       fmt::format("needs Torch {}, but claims to load in {}", use.since.str(), floor->str()),
       few(newer),
       fmt::format("compile with TORCH_TARGET_VERSION set to {}, or claim {}", floor->str(),
                   use.since.str())});
}

void check_pin(const Artifact& artifact, const InterfaceUse& use, Findings& findings) {
  const auto& range = artifact.claims.torch_range;
  if (artifact.kind != Artifact::Kind::wheel || !range || !use.used) return;
  const std::string text = "torch" + range->str();
  if (use.stable()) {
    if (claimed_torch(artifact.claims, {}).empty()) {
      findings.push_back(
          {"torch-unpinned",
           "",
           fmt::format("needs Torch {} or later, but requires `{}`", use.since.str(), text),
           {},
           fmt::format("require `torch>={}`", use.since.str())});
    }
    return;
  }
  int series = 0;
  for (int minor = 0; minor < 64; ++minor) series += range->admits({2, minor}) ? 1 : 0;
  if (series < 2) return;
  findings.push_back(
      {"torch-unpinned",
       "",
       fmt::format("uses Torch's C++ interface, which changes with each release, but requires `{}`",
                   text),
       {},
       "require the Torch that it was built with, as in `torch==2.12.*`, or move to the stable "
       "ABI"});
}

const char* abi_name(StringAbi abi) { return abi == StringAbi::cxx11 ? "cxx11" : "pre-cxx11"; }

// Its imports that show the other ABI. Those from Torch decide: a toolchain's own support code
// may use both kinds of string.
Strings imports_against(const Binary& binary, StringAbi wanted) {
  Strings from_torch;
  Strings others;
  bool has_wanted = false;
  for (const Import& import : binary.imports) {
    const StringAbi abi = string_abi_of(import.name);
    has_wanted = has_wanted || abi == wanted;
    if (abi != StringAbi::unknown && abi != wanted)
      (is_torch_cxx(import.name) ? from_torch : others).push_back(import.name);
  }
  return !from_torch.empty() || has_wanted ? from_torch : others;
}

void check_string_abi(const Binary& binary, const InterfaceUse& use, const Claims& claims,
                      const std::vector<Runtime>& runtimes, Findings& findings) {
  std::vector<std::pair<StringAbi, std::string>> wanted{{claims.string_abi, "its label"}};
  // A label may stand for another build of that Torch than the one at hand.
  if (claims.string_abi == StringAbi::unknown && !use.unstable.empty()) {
    for (const Runtime& runtime : runtimes) {
      if (runtime.torch) wanted.emplace_back(runtime.torch_string_abi(), runtime.torch_title());
    }
  }
  for (const auto& [abi, whose] : wanted) {
    const Strings evidence = abi == StringAbi::unknown ? Strings{} : imports_against(binary, abi);
    if (evidence.empty()) continue;
    findings.push_back(
        {"cxx-abi", binary.path,
         fmt::format("has the {} string ABI, but {} has the {} one",
                     abi_name(string_abi_of(evidence[0])), whose, abi_name(abi)),
         few_symbols(evidence),
         fmt::format("compile with -D_GLIBCXX_USE_CXX11_ABI={}", abi == StringAbi::cxx11 ? 1 : 0)});
    return;
  }
}

void check_cuda_label(const Binary& binary, const Claims& claims, Findings& findings) {
  Strings evidence;
  if (claims.backend == "cpu") {
    for (const std::string& name : binary.elf.needed) {
      const KnownLibrary* known = known_library(name);
      if (known != nullptr && known->for_cuda) evidence.push_back("needs " + name);
    }
  } else if (claims.cuda) {
    for (const CudaUse& use : cuda_uses(binary)) {
      if (use.major != claims.cuda->major()) evidence.push_back(use.evidence);
    }
    for (const std::string& name : binary.elf.needed) {
      if (!suits_cuda(name, claims.cuda->major())) append_new(evidence, {"needs " + name});
    }
  }
  if (evidence.empty()) return;
  const std::string label = claims.cuda ? "CUDA " + claims.cuda->str() : "the CPU alone";
  findings.push_back({"cuda-major", binary.path,
                      "is not built for " + label + ", as its label says", few(evidence),
                      "build it with the toolkit of the label, or correct the label"});
}

// With no label, it gets the toolkit's libraries that come with the index's build of Torch.
void check_cuda_of_torch(const Binary& binary, const Artifact& artifact, const Linkage& linkage,
                         const std::vector<Runtime>& runtimes, Findings& findings) {
  Strings evidence;
  for (const std::string& name : binary.elf.needed) {
    const KnownLibrary* known = known_library(name);
    if (known == nullptr || !known->with_torch || linkage.find(binary, name) != nullptr) continue;
    const bool required =
        std::ranges::any_of(artifact.claims.requirements, [&](const std::string& package) {
          return has_any(package, {known->package, "cuda-toolkit"});
        });
    for (const Runtime& runtime : required ? std::vector<Runtime>{} : runtimes) {
      if (runtime.torch_cuda && !suits_cuda(name, runtime.torch_cuda->major()))
        evidence.push_back(fmt::format("needs {}, but {} brings CUDA {}", name,
                                       runtime.torch_title(), runtime.torch_cuda->str()));
    }
  }
  if (evidence.empty()) return;
  findings.push_back({"cuda-major", binary.path,
                      "is built for another CUDA major version than Torch", few(evidence),
                      "build it with Torch's CUDA version; if it is meant for another build of "
                      "Torch, say which in a label such as +cu126, or with --cuda"});
}

}  // namespace

void check_framework_labels(const Artifact& artifact, const Linkage& linkage,
                            const std::vector<Runtime>& runtimes, Findings& findings) {
  const Claims& claims = artifact.claims;
  InterfaceUse all;
  for (const Binary& binary : artifact.binaries) {
    const InterfaceUse use = torch_use(binary);
    all.merge(use);
    if (use.used) check_stable_abi(binary, use, claims, findings);
    check_string_abi(binary, use, claims, runtimes, findings);
    check_cuda_label(binary, claims, findings);
    if (claims.backend.empty() && uses_torch(binary))
      check_cuda_of_torch(binary, artifact, linkage, runtimes, findings);
  }
  check_pin(artifact, all, findings);
}

}  // namespace km

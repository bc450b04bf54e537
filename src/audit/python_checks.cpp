#include "audit/checks.hpp"
#include "audit/known_libraries.hpp"
#include "audit/usage.hpp"

namespace km {
namespace {

using Abi = PythonClaim::Abi;

// The one Python that would import this file: "cp312" for x.cpython-312-x86_64-linux-gnu.so and
// x.cp312-win_amd64.pyd.
std::string python_in_name(const Binary& binary) {
  const Strings parts = split(binary.name(), ".");
  if (parts.size() < 3 || binary.modules.empty()) return {};
  const Strings words = split(parts[parts.size() - 2], "-");
  if (words.size() > 1 && words[0] == "cpython") return "cp" + words[1];
  return words.size() > 1 && words[0].starts_with("cp3") ? words[0] : "";
}

// Objects have another layout without the GIL. Py_DECREF, which is inline, shows which is assumed.
Strings other_threading(const Binary& binary, const PythonClaim& claim) {
  const auto imports = [&](const char* name) {
    return std::ranges::count(binary.imports, name, &Import::name) > 0;
  };
  const bool without_gil = imports("_Py_DecRefShared") || imports("_Py_MergeZeroLocalRefcount");
  if (!claim.free_threaded())
    return without_gil ? Strings{"it counts references as a free-threaded Python does"} : Strings{};
  if (!binary.modules.empty() && has(binary.name(), ".abi3."))
    return {"its file name is for abi3, which a free-threaded Python lacks"};
  if (!without_gil && imports("_Py_Dealloc"))
    return {"it counts references as a Python with the GIL does"};
  return {};
}

// Evidence that the file is tied to one Python other than that of an exact claim.
Strings ties(const Binary& binary, const PythonClaim& claim) {
  const std::string tag = claim.abi == Abi::exact ? claim.tag : "";
  Strings evidence = other_threading(binary, claim);
  if (!binary.modules.empty() && has(binary.name(), ".abi3t.") && claim.version &&
      *claim.version < Version(3, 15))
    evidence.emplace_back("its file name is for abi3t, which came with Python 3.15");
  if (const std::string named = python_in_name(binary); !named.empty() && named != tag)
    evidence.push_back("its file name is for " + named);
  for (const std::string& name : binary.elf.needed) {
    if (binary.os != "windows" || !is_python_library(name)) continue;
    const std::string linked = "cp" + library_stem(name).substr(6);
    if (!is_one_of(linked, {"cp3", "cp3t", tag})) evidence.push_back("needs " + name);
  }
  return evidence;
}

void check_stable(const Binary& binary, const InterfaceUse& use, const PythonClaim& claim,
                  Findings& findings) {
  Strings evidence = ties(binary, claim);
  append(evidence, use.unstable);
  if (!evidence.empty()) {
    findings.push_back(
        {"python-abi", binary.path,
         fmt::format("is labelled {}, but is not within Python's stable ABI", claim.tag),
         few(evidence),
         "compile with Py_LIMITED_API and name it *.abi3.so, or build it for each Python"});
  }
  if (!claim.version || use.since <= *claim.version) return;
  Strings newer;
  for (const Import& import : binary.imports) {
    const auto since = import.weak ? std::nullopt : python_abi_since(import.name);
    if (since > claim.version)
      newer.push_back(fmt::format("{} (since {})", import.name, since->str()));
  }
  findings.push_back(
      {"python-abi", binary.path,
       fmt::format("is labelled {}, but needs Python {}", claim.tag, use.since.str()), few(newer),
       fmt::format("do without these, or label it cp{}-abi3", use.since.compact())});
}

}  // namespace

void check_python_abi(const Artifact& artifact, Findings& findings) {
  for (const Binary& binary : artifact.binaries) {
    std::optional<PythonClaim> claim = artifact.claims.python;
    if (!claim && has(binary.name(), ".abi3.")) claim = {Abi::stable, std::nullopt, "abi3"};
    if (!claim && has(binary.name(), ".abi3t.")) claim = {Abi::stable, std::nullopt, "abi3t"};
    const InterfaceUse use = python_use(binary);
    if (!claim || !use.used || binary.elf.program) continue;
    if (claim->abi == Abi::stable) {
      check_stable(binary, use, *claim, findings);
    } else if (claim->abi == Abi::none) {
      Strings evidence;
      for (const std::string& module : binary.modules)
        evidence.push_back("defines PyInit_" + module);
      for (const Import& import : binary.imports) {
        if (is_python_symbol(import.name)) evidence.push_back(import.name);
      }
      const bool stable = use.stable() && ties(binary, *claim).empty();
      findings.push_back(
          {"python-abi", binary.path,
           fmt::format("is labelled {}, but uses CPython's C API", claim->tag), few(evidence),
           stable ? fmt::format("tag it cp{}-abi3, or a later one", use.since.compact())
                  : "tag it for the one Python that it was built with"});
    } else if (const Strings evidence = ties(binary, *claim); !evidence.empty()) {
      findings.push_back({"python-abi", binary.path,
                          fmt::format("is labelled {}, but is for another Python", claim->tag),
                          few(evidence), "build it with the Python of the tag"});
    }
  }
}

}  // namespace km

// Holds binaries to the platform in the artifact's label. For manylinux that is the policy's symbol
// versions, libraries and instruction set. Some faults need no label, since they stop the load on
// some systems or harm the process: an executable stack, small pages, fast-math start-up code.
#include "audit/checks.hpp"

namespace km {
namespace {

// A file for another platform is only dead weight, unless Python would import it or nothing else
// fits.
void check_labels(const Artifact& artifact, Findings& findings) {
  const Claims& claims = artifact.claims;
  const bool any_fits =
      std::ranges::any_of(artifact.binaries, [&](auto& b) { return fits(b, claims); });
  for (const Binary& binary : artifact.binaries) {
    const bool launcher = binary.os == "windows" && binary.elf.program;
    if (fits(binary, claims) || launcher || (any_fits && binary.modules.empty())) continue;
    findings.push_back(
        {"wrong-platform",
         binary.path,
         fmt::format(
             "is for {} {}, but the {} is labelled for {}", binary.cpu, binary.os,
             artifact.kind_name(),
             claims.os == "any" ? "any platform" : std::string(trim(claims.cpu + " " + claims.os))),
         {},
         "build it for that platform, or correct the label"});
  }
  for (const Binary& binary : artifact.binaries) {
    if (claims.os != "musl" || !contains(binary.elf.needed, "libc.so.6")) continue;
    findings.push_back(
        {"wrong-platform",
         binary.path,
         fmt::format("is for glibc, but the {} is labelled for musl", artifact.kind_name()),
         {"needs libc.so.6"},
         "build it for that platform, or correct the label"});
  }
  const bool macos = claims.os.empty()
                         ? std::ranges::count(artifact.binaries, "darwin", &Binary::os) > 0
                         : claims.os == "darwin";
  if (macos || claims.os == "musl") {
    findings.push_back(
        {"not-checked",
         "",
         macos ? "is for macOS, so its imports are not looked up in the system or in Torch"
               : "is for musl, whose system libraries kernmill does not know",
         {},
         "load it on such a system"});
  }
}

Strings versions_beyond(const Binary& binary, const Policy& policy) {
  std::set<std::string> versions;
  for (const auto& [library, version] : binary.elf.version_needs) {
    // A bundled library, or the loader, comes with its own versions.
    if (is_system_library(library) && !library.starts_with("ld-linux") && !policy.offers(version))
      versions.insert(version);
  }
  return {versions.begin(), versions.end()};
}

Strings banned_imports(const Binary& binary, const Policy& policy) {
  Strings names;
  for (const Import& import : binary.imports) {
    if (!import.weak && policy.bans(import.name, binary.elf.needed)) names.push_back(import.name);
  }
  return names;
}

bool meets(const Binary& binary, const Policy& policy) {
  const auto lacking = [&](const std::string& name) {
    return is_system_library(name) && !policy.has_library(name);
  };
  return binary.elf.x86_level == 0 && versions_beyond(binary, policy).empty() &&
         std::ranges::none_of(binary.elf.needed, lacking) && banned_imports(binary, policy).empty();
}

void check_policy(const Binary& binary, const Policy& policy, const std::string& lowest,
                  Findings& findings) {
  if (const Strings versions = versions_beyond(binary, policy); !versions.empty()) {
    const std::set<std::string> wanted(versions.begin(), versions.end());
    std::set<std::string> unused = wanted;
    Strings evidence;
    for (const Import& import : binary.imports) {
      if (!wanted.contains(import.version)) continue;
      evidence.push_back(import.name + "\t" + import.version);
      unused.erase(import.version);
    }
    for (const std::string& version : unused)
      evidence.push_back(version + "\tneeded by the file as a whole");
    Strings limits;
    for (const std::string& version : few(versions)) {
      if (const std::string limit = policy.limit(version); !limit.empty())
        append_new(limits, {limit});
    }
    findings.push_back(
        {"manylinux-version", binary.path,
         fmt::format("needs {}, but {} has {}", join(few(versions), ", "), policy.name(),
                     limits.empty() ? "no such version" : "up to " + join(limits, ", ")),
         few_symbols(evidence),
         "build against an older glibc and libstdc++, as kernmill's pinned toolchain does" +
             (lowest.empty() ? "" : ", or label it " + lowest)});
  }
  if (const Strings banned = banned_imports(binary, policy); !banned.empty()) {
    findings.push_back({"manylinux-symbol", binary.path,
                        fmt::format("imports what some {} systems lack", policy.name()),
                        few_symbols(banned), "do without these, or link their library statically"});
  }
  if (binary.elf.x86_level != 0) {
    findings.push_back({"manylinux-isa",
                        binary.path,
                        fmt::format("demands x86-64-v{}, but {} stands for every x86-64 CPU",
                                    binary.elf.x86_level, policy.name()),
                        {"its GNU_PROPERTY_X86_ISA_1_NEEDED note"},
                        "drop `-march=native`, `-mneeded` and `-z x86-64-v*`, and choose wider "
                        "instructions at run time"});
  }
}

void check_loading(const Binary& binary, Findings& findings) {
  Strings absolute;
  for (const std::string& entry : binary.elf.search_path) {
    if (!starts_with_any(entry, {"$ORIGIN", "${ORIGIN}"})) absolute.push_back(entry);
  }
  for (const std::string& name : binary.elf.needed) {
    if (has(name, "/") && !name.starts_with("$")) absolute.push_back("needs " + name);
  }
  if (!absolute.empty()) {
    findings.push_back(
        {"absolute-rpath", binary.path,
         "looks for libraries in folders that other machines lack, or that others could fill",
         few(absolute),
         binary.os == "darwin"
             ? "start each with @loader_path or @rpath: see `install_name_tool`"
             : "start each RPATH entry with $ORIGIN, or remove it with `patchelf --remove-rpath`"});
  }
  if (binary.os == "darwin") return;
  if (binary.elf.executable_stack && !binary.elf.program) {
    findings.push_back({"executable-stack",
                        binary.path,
                        "asks for an executable stack, so glibc 2.41 and later refuse to load it",
                        {"its PT_GNU_STACK segment is executable or missing"},
                        "link with `-Wl,-z,noexecstack`"});
  }
  if (binary.elf.fast_math_startup && !binary.elf.program) {
    findings.push_back({"fast-math-startup",
                        binary.path,
                        "makes the process that loads it flush subnormal floats to zero",
                        {"it has the constructor of GCC's crtfastmath.o"},
                        "link without `-ffast-math`, `-Ofast`, `-funsafe-math-optimizations` and "
                        "`-mdaz-ftz`; they may stay among the compiler's flags"});
  }
  if (binary.cpu == "aarch64" && binary.elf.page_size < 65536) {
    findings.push_back({"page-alignment",
                        binary.path,
                        "does not load on systems with 64 KiB pages, such as Grace",
                        {"its segments are aligned to " + format_size(binary.elf.page_size)},
                        "link with `-Wl,-z,max-page-size=65536`"});
  }
}

void check_macos(const Binary& binary, const Version& claimed, Findings& findings) {
  // There is no earlier macOS for Apple's own CPUs.
  const Version oldest = binary.cpu == "x86_64" ? claimed : std::max(claimed, Version(11, 0));
  if (binary.min_macos && binary.min_macos <= oldest) return;
  findings.push_back({"macos-version",
                      binary.path,
                      fmt::format("{}, but is labelled for macOS {}",
                                  binary.min_macos ? "needs macOS " + binary.min_macos->str()
                                                   : "names no macOS that it runs on",
                                  claimed.str()),
                      {"its LC_BUILD_VERSION command"},
                      fmt::format("build it with CMAKE_OSX_DEPLOYMENT_TARGET={}", claimed.str())});
}

}  // namespace

bool fits(const Binary& binary, const Claims& claims) {
  const bool os =
      claims.os.empty() || binary.os == claims.os || (claims.os == "musl" && binary.os == "linux");
  return os && (claims.cpu.empty() || binary.cpu == claims.cpu || binary.cpu == "universal2");
}

std::optional<Policy> lowest_policy(const Artifact& artifact) {
  std::vector<const Binary*> binaries;
  for (const Binary& binary : artifact.binaries) {
    if (binary.os == "linux" && fits(binary, artifact.claims)) binaries.push_back(&binary);
  }
  if (binaries.empty()) return std::nullopt;
  for (const Policy& policy : Policy::all(binaries[0]->cpu)) {
    if (std::ranges::all_of(binaries, [&](const Binary* binary) { return meets(*binary, policy); }))
      return policy;
  }
  return std::nullopt;
}

void check_platform(const Artifact& artifact, Findings& findings) {
  check_labels(artifact, findings);
  const auto lowest = lowest_policy(artifact);
  for (const Binary& binary : artifact.binaries) {
    if (binary.os == "windows" || !fits(binary, artifact.claims)) continue;
    check_loading(binary, findings);
    if (binary.os == "darwin" && artifact.claims.macos)
      check_macos(binary, *artifact.claims.macos, findings);
    if (binary.os != "linux" || !artifact.claims.glibc) continue;
    if (const auto policy = Policy::at(*artifact.claims.glibc, binary.cpu)) {
      check_policy(binary, *policy, lowest ? lowest->name() : "", findings);
    } else {
      findings.push_back({"not-checked",
                          binary.path,
                          fmt::format("is for {}, which has no manylinux policy for glibc {}",
                                      binary.cpu, artifact.claims.glibc->str()),
                          {},
                          "name another with --policy"});
    }
  }
}

}  // namespace km

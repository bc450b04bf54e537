// Each library that a binary needs must have a provider on the user's machine: the artifact itself,
// by a search path that reaches it; the system, as the manylinux policy lists it; the driver; or a
// package. A wheel gets a package by requiring it. A variant cannot, so it has only what its
// framework loads.
#include "audit/checks.hpp"
#include "audit/known_libraries.hpp"
#include "audit/usage.hpp"
#include "formats/cuda_libraries.hpp"

namespace km {
namespace {

using Kind = Artifact::Kind;

class LibraryChecks {
 public:
  LibraryChecks(const Artifact& artifact, const Linkage& linkage, Findings& findings)
      : artifact_(artifact),
        claims_(artifact.claims),
        linkage_(linkage),
        findings_(findings),
        with_torch_(claims_.has_torch() || requires_package("torch") ||
                    std::ranges::any_of(artifact.binaries, uses_torch)) {}

  void run() {
    for (const Binary& binary : artifact_.binaries) {
      check_bundled(binary);
      check_needed(binary);
    }
    if (missing_packages_.empty()) return;
    findings_.push_back({"undeclared-dependency", "",
                         "needs libraries of packages that it does not require",
                         few({missing_packages_.begin(), missing_packages_.end()}),
                         "add them to its dependencies, or to an extra"});
  }

 private:
  bool requires_package(std::string_view part) const {
    // NVIDIA's packages have prefixes and suffixes, as in nvidia-cublas-cu12.
    const auto is_it = [&](const std::string& name) {
      return part == "torch" ? name == part : has(name, part);
    };
    return is_it(claims_.distribution) || std::ranges::any_of(claims_.requirements, is_it);
  }

  void check_bundled(const Binary& binary) {
    if (artifact_.kind == Kind::library || artifact_.kind == Kind::folder ||
        !binary.modules.empty() || binary.elf.program)
      return;
    const KnownLibrary* known = known_library(binary.name());
    if (known == nullptr ? !is_python_library(binary.name()) : known->shareable) return;
    if (known != nullptr && claims_.distribution == package_of(*known)) return;
    const bool driver = known != nullptr && known->provider == Provider::driver;
    findings_.push_back(
        {"bundled-library",
         binary.path,
         driver ? "is part of the driver, and must match the kernel module of the user's machine"
                : "is a second copy of a library that a process can have only once",
         {},
         "leave it out; `auditwheel repair` takes `--exclude`"});
  }

  static std::string package_of(const KnownLibrary& known) {
    return known.provider == Provider::torch     ? "torch"
           : known.provider == Provider::tvm_ffi ? "apache-tvm-ffi"
                                                 : known.package;
  }

  // Of the CUDAs that have this file, the one that the label or the binary names, else the newest.
  int cuda_major(const Binary& binary, const std::string& name, const CudaLibrary& library) const {
    std::vector<int> likely;
    if (claims_.cuda) likely.push_back(claims_.cuda->major());
    for (const CudaUse& use : cuda_uses(binary)) likely.push_back(use.major);
    const std::vector<int> majors = library.majors_with(name);
    likely.push_back(majors.empty() ? 13 : majors.back());
    return *std::ranges::find_if(likely.begin(), likely.end() - 1,
                                 [&](int major) { return library.suits(name, major); });
  }

  // NVIDIA's wheels for two CUDAs differ in name, and each has only its own SONAME.
  bool requires_wheel_of(const std::string& name, const KnownLibrary& known) const {
    const CudaLibrary* library = cuda_library(name);
    if (library == nullptr) return requires_package(package_of(known));
    const auto serves = [&](const std::string& package) {
      const std::string own = "nvidia-" + library->package;
      if (package == own) return library->suits(name, 13) || cuda_major_of(name) > 13;
      if (!package.starts_with(own)) return has(package, library->package);
      const auto major = package.starts_with(own + "-cu")
                             ? parse_number(package.substr(own.size() + 3))
                             : std::nullopt;
      return major && library->suits(name, static_cast<int>(*major));
    };
    return serves(claims_.distribution) || std::ranges::any_of(claims_.requirements, serves);
  }

  // Whether it will be there. Notes a package that a wheel should require.
  bool is_provided(const Binary& binary, const std::string& name, const KnownLibrary& known) {
    if (known.provider == Provider::driver) return true;
    // Torch brings an OpenMP runtime, but is no way to get one.
    if (known.provider == Provider::torch && known.shareable) return with_torch_ && !has(name, "-");
    if (has(name, "-") && has(name, ".so"))
      return false;  // renamed for bundling, and then left out
    const bool torch_has_it = known.provider == Provider::torch || known.with_torch;
    if (artifact_.kind == Kind::variant)
      return known.provider == Provider::tvm_ffi ? claims_.tvm_ffi.has_value()
                                                 : claims_.has_torch() && torch_has_it;
    const bool nvidia = known.provider == Provider::cuda;
    if (artifact_.kind != Kind::wheel || requires_wheel_of(name, known) ||
        (torch_has_it && requires_package("torch")) || (nvidia && requires_package("cuda-toolkit")))
      return true;
    const CudaLibrary* library = cuda_library(name);
    missing_packages_.insert(
        fmt::format("{} ({})", name,
                    library != nullptr ? library->requirement(cuda_major(binary, name, *library))
                                       : (nvidia ? "nvidia-" : "") + package_of(known)));
    return true;
  }

  void report_false_name(const Binary& binary, const std::string& name,
                         const CudaLibrary& library) {
    Strings real;
    for (const int major : {12, 13})
      real.push_back(fmt::format("CUDA {} has {}", major, library.soname(major)));
    findings_.push_back({"undeclared-library", binary.path,
                         fmt::format("needs {}, which none of NVIDIA's packages installs", name),
                         real, "link to NVIDIA's own file or stub, which gives the true name"});
  }

  bool is_declared(const Binary& binary, const std::string& name) {
    if (binary.os == "windows" ? is_windows_library(name) || is_python_library(name)
                               : is_system_library(name)) {
      const auto policy = claims_.glibc && binary.os == "linux"
                              ? Policy::at(*claims_.glibc, binary.cpu)
                              : std::nullopt;
      return !policy || policy->has_library(name);
    }
    if (claims_.os == "musl" && name.starts_with("libc.musl")) return true;
    if (const KnownLibrary* known = known_library(name)) return is_provided(binary, name, *known);
    // Torch for another kind of GPU brings that vendor's libraries.
    if (is_one_of(claims_.backend, {"rocm", "xpu", "cann"})) return true;
    // libraft.so, from a package such as libraft-cu12.
    const std::string stem = replace_all(library_stem(name), "_", "-");
    return stem.size() > 2 &&
           std::ranges::any_of(claims_.requirements, [&](const std::string& package) {
             return package == stem || package.starts_with(stem + "-") ||
                    package.starts_with("lib" + stem);
           });
  }

  void check_needed(const Binary& binary) {
    Strings undeclared;
    Strings unreached;
    for (const std::string& name : binary.elf.needed) {
      const Binary* inside = linkage_.find(binary, name);
      // A renamed copy of the toolkit's library serves those who ask for it by its new name.
      if (inside != nullptr && (inside->name() == name || known_library(name) == nullptr)) {
        if (!linkage_.reaches(binary, name))
          unreached.push_back(fmt::format("{} is at {}", name, inside->path));
      } else if (binary.os == "linux" && is_python_library(name)) {
        findings_.push_back({"links-python",
                             binary.path,
                             "needs " + name + ", which many Pythons do not have",
                             {},
                             "do not link to it: the interpreter provides its symbols"});
      } else if (const CudaLibrary* library = binary.os == "linux" ? cuda_library(name) : nullptr;
                 library != nullptr && library->is_false_soname(name)) {
        report_false_name(binary, name, *library);
      } else if (!has(name, "/") && !is_declared(binary, name)) {
        undeclared.push_back(name);
      }
    }
    if (!undeclared.empty()) {
      findings_.push_back(
          {"undeclared-library", binary.path,
           fmt::format("needs {} that users' machines may lack",
                       undeclared.size() == 1 ? "a library" : "libraries"),
           few(undeclared),
           undeclared == Strings{"libgomp.so.1"}
               ? "only Torch brings OpenMP's runtime: drop `-fopenmp`, or, if your users' systems "
                 "have it, list \"undeclared-library\" under `allow` in [tool.kernmill.audit]"
           : artifact_.kind == Kind::variant
               ? "a variant can count only on the driver and on what Torch loads: "
                 "link statically, or ship it with an $ORIGIN search path"
               : "link statically, ship it with an $ORIGIN search path, or require a "
                 "package that has it"});
      if (std::ranges::all_of(undeclared, [](const std::string& name) {
            return starts_with_any(name, {"libasan.", "libtsan.", "libubsan.", "liblsan."});
          }))
        findings_.back().fix = kSanitizerFix;
    }
    if (unreached.empty()) return;
    findings_.push_back({artifact_.preloads ? "needs-preload" : "library-not-found", binary.path,
                         artifact_.preloads ? "finds these only if Python has loaded them first"
                                            : "does not find libraries that are shipped with it",
                         few(unreached),
                         binary.os == "linux"
                             ? "give it a search path to them, as in `-Wl,-rpath,'$ORIGIN'`"
                             : "put them in its folder"});
  }

  const Artifact& artifact_;
  const Claims& claims_;
  const Linkage& linkage_;
  Findings& findings_;
  bool with_torch_;
  std::set<std::string> missing_packages_;
};

}  // namespace

void check_libraries(const Artifact& artifact, const Linkage& linkage, Findings& findings) {
  LibraryChecks(artifact, linkage, findings).run();
}

}  // namespace km

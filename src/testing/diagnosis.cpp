// Nothing is loaded, since a kernel may crash its process. First the label is held to the active
// Python, with `fit`. Then the machine takes the label's place: each needed library is looked up as
// the dynamic loader would, and the audit runs against those very files. Only its findings that
// would stop a load, or a launch on these GPUs, are obstacles.
#include "testing/diagnosis.hpp"

#include "audit/checks.hpp"
#include "audit/known_libraries.hpp"
#include "formats/cuda_libraries.hpp"
#include "formats/gpu_support.hpp"
#include "testing/built.hpp"
#include "testing/python.hpp"

namespace km {
namespace {

using Kind = Artifact::Kind;

class Diagnoser {
 public:
  Diagnoser(Artifact artifact, const Installation& here)
      : here_(here), runtime_(here.runtime), result_{std::move(artifact)} {}

  Diagnosis run() {
    Artifact& artifact = result_.artifact;
    if (artifact.kind == Kind::variant || artifact.kind == Kind::wheel) check_label();
    if (!result_.fits_label) return std::move(result_);
    // From here on, the machine stands in for the label.
    artifact.claims = {.os = "linux",
                       .cpu = here_.cpu,
                       .python = python_claim(),
                       .distribution = artifact.claims.distribution};
    const Linkage linkage(artifact);
    for (const Binary& binary : artifact.binaries) {
      if (fits(binary, artifact.claims)) check_system(binary, linkage);
    }
    run_audit();
    return std::move(result_);
  }

 private:
  void refuse(Finding finding) { result_.obstacles.push_back(std::move(finding)); }

  std::optional<PythonClaim> python_claim() const {
    const auto& python = here_.python;
    if (!python) return std::nullopt;
    return PythonClaim{PythonClaim::Abi::exact, python->number, "cp" + python->compact()};
  }

  void check_label() {
    const Artifact& artifact = result_.artifact;
    std::vector<Built> found;
    try {
      found = find_built(artifact.path);
    } catch (const Error&) {
      return;  // the audit says what is damaged
    }
    if (found.empty()) return;
    const Built& built = found[0];
    result_.rank = built.rank();
    const auto python = probe_python("python3", false, built.requirements);
    const auto mismatches =
        fit(built.claims, python ? python->machine : this_machine(), kInstalled);
    std::string reason = mismatches.empty() ? "" : "it " + mismatches[0].reason;
    if (!python && first_reason(mismatches, {Mismatch::Part::platform}).empty())
      reason = "there is no python3 that runs";
    // An installer would fetch a wheel's.
    if (reason.empty() && !python->unmet.empty() && !built.wheel())
      refuse({"missing-here", "", "needs Python packages that python3 lacks", python->unmet,
              "install them"});
    if (reason.empty())
      return result_.reasons.push_back("its name fits this Python, Torch and CPU");
    result_.fits_label = false;
    refuse({"label-mismatch",
            "",
            "is for another machine: " + reason,
            {},
            "use a build whose name fits, or make one with `kernmill build --local`"});
  }

  // Where its search path leads, once it is installed.
  std::vector<fs::path> folders_of(const Binary& binary) const {
    const Artifact& artifact = result_.artifact;
    const fs::path root = artifact.kind == Kind::wheel ? here_.site_packages
                          : artifact.kind == Kind::library
                              ? fs::absolute(artifact.path).parent_path()
                              : fs::absolute(artifact.path);
    std::vector<fs::path> folders;
    for (const std::string& folder : searched_folders(binary))
      folders.push_back((root / folder).lexically_normal());
    for (const std::string& entry : binary.elf.search_path) {
      if (entry.starts_with('/')) folders.emplace_back(entry);
    }
    return folders;
  }

  void check_system(const Binary& binary, const Linkage& linkage) {
    Strings missing;
    for (const std::string& name : binary.elf.needed) {
      if (name.starts_with("ld-linux") ||
          (linkage.find(binary, name) != nullptr &&
           (linkage.reaches(binary, name) || result_.artifact.preloads)))
        continue;
      const fs::path path = name.starts_with('/') && is_file(name)
                                ? fs::path(name)
                                : here_.locate(name, folders_of(binary));
      if (path.empty()) {
        missing.push_back(name);
        continue;
      }
      if (!is_system_library(name)) runtime_.libraries[library_stem(name)] = path;
      check_versions(binary, name, path);
    }
    if (!missing.empty())
      refuse({"missing-here", binary.path, "needs libraries that the loader does not find here",
              few(missing), hint_for(binary, missing[0])});
    if (here_.runtime.torch) return;
    if (torch_use(binary).used && missing.empty())
      refuse({"missing-here", binary.path, "needs Torch, which python3 cannot import", here_.broken,
              "install Torch"});
  }

  std::string hint_for(const Binary& binary, const std::string& library) const {
    const KnownLibrary* known = known_library(library);
    if (known == nullptr) return "install them, or add their folder to LD_LIBRARY_PATH";
    if (known->provider == Provider::driver)
      return "install NVIDIA's driver; in a container, pass `--gpus all`";
    if (known->provider == Provider::tvm_ffi) return "install apache-tvm-ffi";
    if (const CudaLibrary* own = cuda_library(library)) return hint_for_cuda(binary, library, *own);
    if (known->provider == Provider::cuda)
      return "install it, and add its folder to LD_LIBRARY_PATH";
    if (!here_.runtime.torch) return "install Torch";
    return fmt::format(
        "python3 has {}; install the Torch that it is for, or use a build for this one",
        here_.runtime.torch_title());
  }

  std::string hint_for_cuda(const Binary& binary, const std::string& file,
                            const CudaLibrary& library) const {
    if (library.is_false_soname(file)) return "no package of NVIDIA's has that name: link it anew";
    const auto& active = here_.runtime.torch_cuda;
    const std::vector<int> majors = library.majors_with(file);
    const bool same = active && library.suits(file, active->major());
    const int major = same ? active->major() : majors.empty() ? 13 : majors.back();
    if (!same && here_.runtime.torch && torch_use(binary).used) {
      return fmt::format("python3 has {}; install a Torch for CUDA {}, or use a build for this one",
                         here_.runtime.torch_title(), major);
    }
    const fs::path folder = (here_.site_packages / library.folder(major)).lexically_normal();
    Strings steps;
    if (!is_file(folder / file))
      steps.push_back(fmt::format("run `pip install '{}'`", library.requirement(major)));
    if (!contains(folders_of(binary), folder))
      steps.push_back(fmt::format("add {} to LD_LIBRARY_PATH", folder.string()));
    return fmt::format("{} is CUDA {}'s: {}", file, major, join(steps, ", and "));
  }

  void check_versions(const Binary& binary, const std::string& name, const fs::path& path) {
    if (std::ranges::count(binary.elf.version_needs, name, &VersionNeed::library) == 0) return;
    if (!definitions_.contains(path))
      definitions_[path] =
          parse_elf(MappedFile(path).bytes(), path, [](std::string_view) {}).version_definitions;
    const Strings& defined = definitions_[path];
    Strings lacking;
    for (const auto& [library, version] : binary.elf.version_needs) {
      if (library == name && !defined.empty() && !contains(defined, version))
        lacking.push_back(version);
    }
    if (lacking.empty()) {
      if (name == "libstdc++.so.6")
        append_new(result_.reasons,
                   {fmt::format("{} has every version that it needs", path.string())});
      return;
    }
    const std::string newest = newest_version(defined, lacking[0].substr(0, lacking[0].find('_')));
    refuse({"version-missing-here",
            binary.path,
            fmt::format("needs {}, which this machine's {} lacks", join(few(lacking), ", "), name),
            {fmt::format("{} would be loaded{}", path.string(),
                         newest.empty() ? "" : "; it has up to " + newest)},
            name == "libstdc++.so.6"
                ? "update that copy (in conda: `conda install libstdcxx-ng`), take it off the "
                  "search path, or use a manylinux build"
                : "use a build for an older system, as kernmill's pinned toolchain makes"});
  }

  bool stops_loading(const Finding& finding) const {
    if (finding.code == "executable-stack") return here_.glibc >= Version(2, 41);
    // A larger artifact may hold the program that defines it.
    if (finding.code == "unresolved-symbol") return result_.artifact.kind == Kind::library;
    if (finding.code == "page-alignment") return here_.page_size > 4096;
    return is_one_of(finding.code, {"wrong-platform", "undefined-symbol", "cxx-abi", "python-abi",
                                    "damaged-file", "hub-metadata", "hub-layout", "hub-self-import",
                                    "wheel-layout", "wheel-version"});
  }

  void run_audit() {
    for (const fs::path& path : here_.loaded) {
      if (known_library(path.filename().native()) != nullptr)
        runtime_.libraries.emplace(library_stem(path.filename().native()), path);
    }
    runtime_.cuda = runtime_.torch_cuda;
    AuditReport report = audit(std::move(result_.artifact), {runtime_}, {here_});
    result_.artifact = std::move(report.artifact);
    Strings provisos;
    for (Finding& finding : report.findings) {
      if (is_one_of(finding.code, {"gpu-not-covered", "driver-too-old", "driver-unknown"})) {
        result_.gpu_obstacles.push_back(std::move(finding));
      } else if (stops_loading(finding)) {
        refuse(std::move(finding));
      } else if (finding.code == "fast-math-startup") {
        provisos.push_back(fmt::format("but {} {}", finding.file, finding.message));
      } else if (finding.code == "unresolved-symbol") {
        provisos.push_back(fmt::format("but {} loads only in a process that already has {}",
                                       finding.file, join(finding.evidence, ", ")));
      }
    }
    if (result_.obstacles.empty() && !result_.artifact.binaries.empty()) {
      result_.reasons.push_back(
          fmt::format("its libraries are found, and glibc {} is new enough", here_.glibc.str()));
      if (report.facts.torch.used)
        result_.reasons.push_back(runtime_.torch_title() + " exports all that it imports");
      append(result_.reasons, provisos);
    }
    if (report.facts.bytes_by_arch.empty() || !result_.gpu_obstacles.empty()) return;
    if (here_.devices.empty()) {
      result_.gpu_obstacles.push_back(
          {"no-gpu-here",
           "",
           "has CUDA kernels, but no GPU is visible here",
           {},
           here_.driver ? "check CUDA_VISIBLE_DEVICES and `nvidia-smi`"
                        : "install NVIDIA's driver; in a container, pass `--gpus all`"});
    } else {
      result_.reasons.push_back("every fatbin has code for " + join(to_strings(here_.gpus), ", "));
    }
  }

  const Installation& here_;
  Runtime runtime_;
  Diagnosis result_;
  std::map<fs::path, Strings> definitions_;
};

}  // namespace

Diagnosis diagnose(Artifact artifact, const Installation& here) {
  return Diagnoser(std::move(artifact), here).run();
}

Strings installation_faults(const Installation& here) {
  Strings faults = here.broken;
  const auto& cuda = here.runtime.torch_cuda;
  const Version first(cuda.value_or(Version()).major(), 0);
  if (driver_serves(here, first).value_or(true)) return faults;
  faults.push_back(fmt::format(
      "{} needs {}: update the driver, or install a Torch for an older CUDA",
      here.runtime.torch_title(),
      driver_is_known(first) || !here.driver_cuda
          ? fmt::format("driver {}, and this one is {}", driver_for_cuda(first), *here.driver)
          : fmt::format("a driver for CUDA {}, and this one serves up to {}", first.major(),
                        here.driver_cuda->str())));
  return faults;
}

}  // namespace km

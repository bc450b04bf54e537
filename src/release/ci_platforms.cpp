#include "release/ci_platforms.hpp"

#include "base/error.hpp"

namespace km {
namespace {

// Serves where no target depends on Python's version.
constexpr const char* kRunnerPython = "3.12";

PlatformCell job_of(const Cell& cell) {
  const Needs& needs = cell.needs;
  const bool torch = std::ranges::any_of(
      cell.binaries, [](const CellBinary& binary) { return binary.needs.torch.has_value(); });
  PlatformCell job{.name = cell.flavor() + (cell.python ? "-py" + cell.python->compact() : ""),
                   .backend = cell.variant.backend,
                   .python = cell.python ? cell.python->str() : kRunnerPython,
                   .cuda = needs.cuda ? needs.cuda->str() : ""};
  if (torch && needs.cuda) job.torch_build = cell.variant.compute_name();
  if (torch) {
    job.packages.push_back(
        fmt::format("torch=={}{}{}", needs.torch->str(), needs.cuda ? "+" : "", job.torch_build));
  }
  if (needs.tvm_ffi) job.packages.push_back("apache-tvm-ffi==" + needs.tvm_ffi->str());
  return job;
}

// The cells of the matrix for one backend, as if it were on x86_64 Linux. Metal gets the versions
// that the CPU would.
std::vector<PlatformCell> jobs_for(const PlannedProject& planned, const std::string& backend) {
  Project project = planned.project;
  Selection selection = planned.selection;
  project.platforms.clear();
  const bool metal = backend == "metal";
  if (metal) {
    project.backends = {"cpu"};
    std::vector<SourceGroup>& groups = project.kernel.groups;
    std::erase_if(groups, [](const auto& one) { return !is_one_of(one.backend, {"", "metal"}); });
    for (SourceGroup& table : std::span(groups).subspan(1)) table.backend = "cpu";
    auto stable = project.stable_abi.extract("metal");
    project.stable_abi.clear();
    if (stable) project.stable_abi["cpu"] = stable.mapped();
  }
  selection.axes.backends = {metal ? "cpu" : backend};
  selection.axes.cpus = {};
  project.matrix.cpus = {};
  std::vector<PlatformCell> jobs;
  for (Cell& cell : plan_matrix(project, planned.table, selection).cells) {
    if (!cell.compiled() || (cell.needs.cuda && cell.needs.cuda < Version(12, 8))) continue;
    cell.variant.backend = backend;
    jobs.push_back(job_of(cell));
  }
  return jobs;
}

}  // namespace

std::map<std::string, std::vector<PlatformCell>> platform_cells(const PlannedProject& planned,
                                                                const Strings& asked) {
  const Project& project = planned.project;
  const Strings known{"windows", "macos", "none"};
  for (const std::string& name : asked) {
    if (!contains(known, name) || (name == "none" && asked.size() > 1))
      throw InputError(fmt::format("--platforms cannot hold \"{}\"", name), suggest(name, known));
  }
  const Strings& backends =
      project.matrix.backends.empty() ? project.backends : project.matrix.backends;
  std::map<std::string, std::vector<PlatformCell>> all;
  for (const auto& [system, platform, gpu] : {std::tuple{"windows", "x86_64-windows", "cuda"},
                                              std::tuple{"macos", "aarch64-darwin", "metal"}}) {
    for (const std::string backend : {"cpu", gpu}) {
      const bool wanted = asked.empty() ? project.platforms.contains(backend) || backend == "metal"
                                        : contains(asked, system);
      if (!wanted || !contains(backends, backend) || !project.allows(backend, platform)) continue;
      for (PlatformCell& job : jobs_for(planned, backend)) all[system].push_back(std::move(job));
    }
    if (!contains(asked, system) || all.contains(system)) continue;
    throw InputError(fmt::format("{} has nothing to compile on {}", project.name, system),
                     "Python code serves every system; Windows needs CUDA 12.8 or later, and "
                     "`platforms` in [tool.kernmill] must allow it");
  }
  return all;
}

Strings windows_cuda_packages(const Table& table) {
  Strings packages = table.cuda_packages;
  // There, the driver's import library comes with the runtime's.
  std::erase(packages, "cuda-driver-dev");
  // The job pins `cuda-version`, which decides the others.
  for (std::string& package : packages) package.resize(std::min(package.find('='), package.size()));
  return packages;
}

}  // namespace km

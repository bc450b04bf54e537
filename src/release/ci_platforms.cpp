#include "release/ci_platforms.hpp"

#include "base/error.hpp"

namespace km {
namespace {

// Serves where no target depends on Python's version.
constexpr const char* kRunnerPython = "3.12";
const Version kFirstWindowsCuda(12, 8);
const Version kFirstArmCuda(13, 4);

bool lacks_on_x64(const Cell& cell) {
  const Needs& needs = cell.needs;
  // After 2.9.0, Torch has CUDA 12.9 only on Linux.
  return needs.cuda && (needs.cuda < kFirstWindowsCuda ||
                        (needs.cuda == Version(12, 9) && needs.torch > Version::parse("2.9.0")));
}

bool lacks_on_arm64(const Cell& cell) {
  return (cell.python && cell.python->number < Version(3, 11)) ||
         (cell.needs.torch && cell.needs.torch < Version(2, 7));
}

PlatformCell job_of(const Cell& cell, bool arm_windows) {
  const Needs& needs = cell.needs;
  const bool torch = std::ranges::any_of(
      cell.binaries, [](const CellBinary& binary) { return binary.needs.torch.has_value(); });
  // Torch's own index has no CUDA build for it, so the user says which there is.
  const bool named_torch = torch && arm_windows && needs.cuda;
  PlatformCell job{.name = (named_torch ? cell.variant.compute_name() : cell.flavor()) +
                           (cell.python ? "-py" + cell.python->compact() : ""),
                   .backend = cell.variant.backend,
                   .python = cell.python ? cell.python->str() : kRunnerPython,
                   .cuda = needs.cuda ? needs.cuda->str() : ""};
  if (named_torch) {
    job.packages.emplace_back("torch");
  } else if (torch) {
    if (needs.cuda || arm_windows) job.torch_build = cell.variant.compute_name();
    job.packages.push_back(fmt::format("torch=={}{}{}", needs.torch->str(),
                                       job.torch_build.empty() ? "" : "+", job.torch_build));
  }
  if (needs.tvm_ffi) job.packages.push_back("apache-tvm-ffi==" + needs.tvm_ffi->str());
  return job;
}

// If Windows has none of the matrix's CUDAs, those of the oldest one that it and the Torch have.
std::vector<Cell> cells_on_x64(const Project& project, const Table& table, Selection selection) {
  std::vector<Cell> cells = plan_matrix(project, table, selection).cells;
  if (std::erase_if(cells, lacks_on_x64) == 0 || selection.locked) return cells;
  for (auto cuda = table.cuda.lower_bound(kFirstWindowsCuda);
       cuda != table.cuda.end() && std::ranges::none_of(cells, &Cell::compiled); ++cuda) {
    selection.axes.cuda = {cuda->first};
    cells = plan_matrix(project, table, selection).cells;
    std::erase_if(cells, lacks_on_x64);
  }
  return cells;
}

// No Torch for Linux need have their CUDA, so that is put in after planning.
std::vector<Cell> cells_on_arm64(const Project& project, const Table& table,
                                 const Selection& selection) {
  std::vector<Cell> cells = plan_matrix(project, table, selection).cells;
  std::erase_if(cells, lacks_on_arm64);
  for (Cell& cell : cells) {
    if (cell.needs.cuda)
      cell.variant.cuda = cell.needs.cuda = std::max(*cell.needs.cuda, kFirstArmCuda);
  }
  return cells;
}

// The cells of the matrix for one backend, as if it were on x86_64 Linux. Metal gets the versions
// that the CPU would.
std::vector<PlatformCell> jobs_for(const PlannedProject& planned, const ExportPlatform& platform,
                                   const std::string& backend) {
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
  selection.axes.cxx_abis = {cxx_abi_name(false)};  // only Linux has two
  project.matrix.cpus = {};
  const bool arm_windows = platform.job == "windows-arm64";
  const Table& table = planned.table;
  std::vector<PlatformCell> jobs;
  for (Cell& cell : platform.os != "windows" ? plan_matrix(project, table, selection).cells
                    : arm_windows            ? cells_on_arm64(project, table, selection)
                                             : cells_on_x64(project, table, selection)) {
    if (!cell.compiled()) continue;
    cell.variant.backend = backend;
    PlatformCell job = job_of(cell, arm_windows);
    if (std::ranges::count(jobs, job.name, &PlatformCell::name) == 0)
      jobs.push_back(std::move(job));
  }
  return jobs;
}

}  // namespace

PlatformCells platform_cells(const PlannedProject& planned, const Strings& asked) {
  const Project& project = planned.project;
  Strings known{"none"};
  for (const ExportPlatform& platform : export_platforms()) known.push_back(platform.job);
  for (const std::string& name : asked) {
    if (!contains(known, name) || (name == "none" && asked.size() > 1))
      throw InputError(fmt::format("--platforms cannot hold \"{}\"", name), suggest(name, known));
  }
  const Strings& backends =
      project.matrix.backends.empty() ? project.backends : project.matrix.backends;
  PlatformCells all;
  for (const ExportPlatform& platform : export_platforms()) {
    const std::string name = platform.cpu + "-" + platform.os;
    for (const std::string& backend : Strings{"cpu", platform.gpu}) {
      const bool wanted = asked.empty() ? project.platforms.contains(backend) || backend == "metal"
                                        : contains(asked, platform.job);
      if (!wanted || !contains(backends, backend) || !project.allows(backend, name)) continue;
      for (PlatformCell& job : jobs_for(planned, platform, backend))
        all[platform.job].push_back(std::move(job));
    }
    if (!contains(asked, platform.job) || all.contains(platform.job)) continue;
    throw InputError(
        fmt::format("{} has nothing to compile on {}", project.name, platform.job),
        "Python code serves every system; Windows needs CUDA 12.8 or later, ARM64 "
        "needs Python 3.11 and Torch 2.7, and `platforms` in [tool.kernmill] must allow it");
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

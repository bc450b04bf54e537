#include "plan/obstacles.hpp"

#include "plan/arch_coverage.hpp"

namespace km {
namespace {

std::string outside(const Bounds& bounds, const Version& version, std::string_view name) {
  if (bounds.min && version.series() < bounds.min->series()) {
    return fmt::format("the project needs {} {} or later", name, bounds.min->str());
  }
  if (bounds.max && version.series() > bounds.max->series()) {
    return fmt::format("the project allows {} up to {}", name, bounds.max->str());
  }
  return {};
}

std::string unpublished(const Cell& cell, const TorchSeries& series, bool python_has_it) {
  const std::string torch = "Torch " + cell.needs.torch->series().str();
  if (cell.python && !python_has_it && !series.python.empty() &&
      !contains(series.python, *cell.python))
    return fmt::format("{} is not published for Python {}", torch, cell.python->str());
  if (cell.variant.cxx98 && !contains(series.cxx98_cpus, cell.needs.cpu))
    return fmt::format("{} for {} has only the cxx11 ABI", torch, cell.needs.cpu);
  if (!cell.needs.cuda) return {};
  const int major = cell.needs.cuda->major();
  if (std::ranges::none_of(series.cuda, [&](const Version& v) { return v.major() == major; }))
    return fmt::format("{} is not published for CUDA {}", torch, major);
  return {};
}

std::string torch_obstacle(const Cell& cell, const Table& table, const Selection& selection) {
  const Version& torch = *cell.needs.torch;
  if (torch < cell.variant.version) {
    return fmt::format("its headers come with Torch {} or later", cell.variant.version.str());
  }
  if (std::string why = outside(cell.project->torch, torch, "Torch"); !why.empty()) return why;
  const auto& host = selection.host;
  if (!host) return unpublished(cell, table.torch_series(torch), selection.local);
  if (cell.variant.cxx98 != (host->torch_abi == StringAbi::cxx98))
    return "the active Torch has the other C++ ABI";
  if (!cell.needs.cuda) return {};
  const int major = cell.needs.cuda->major();
  if (host->cuda && host->cuda->major() == major) return {};
  return fmt::format("the active Torch is not a build for CUDA {}, as nvcc is", major);
}

std::string compiler_obstacle(const Cell& cell, const Table& table, const CudaSeries& toolkit) {
  const Version& gcc = table.gcc_for(cell.needs.cpu, cell.needs.cuda);
  if (gcc.major() <= toolkit.max_gcc) return {};
  return fmt::format("CUDA {} takes GCC up to {}, and the one for {} is {}", cell.needs.cuda->str(),
                     toolkit.max_gcc, cell.needs.cpu, gcc.str());
}

std::string code_obstacle(const Cell& cell, const CudaSeries& toolkit, const Archs& archs) {
  const Version& cuda = *cell.needs.cuda;
  const auto supported = [&](const Arch& arch) { return toolkit.supports(arch); };
  if (!archs.empty() && std::ranges::none_of(archs, supported))
    return fmt::format("CUDA {} {} {}", cuda.str(), kLacksArchs, join(to_strings(archs), ", "));
  const auto tables = cell.project->kernels_of("cuda");
  const auto too_new = [&](const SourceGroup* t) {
    return t->min_cuda && t->min_cuda->series() > cuda;
  };
  if (!tables.empty() && std::ranges::all_of(tables, too_new)) {
    return "every kernel table has a later `cuda-minver`";
  }
  return {};
}

std::string python_obstacle(const Cell& cell) {
  for (const BinarySpec& target : cell.project->targets) {
    if (cell.python && target.is_for(cell.variant) && target.abi3 > cell.python->number)
      return fmt::format("{} needs Python {} or later", target.name, target.abi3->str());
  }
  return {};
}

}  // namespace

std::string not_driven(const std::string& what) {
  const std::map<std::string, std::string> tools{{"rocm", "ROCm's compiler"},
                                                 {"xpu", "Intel's DPC++ compiler"},
                                                 {"metal", "macOS"},
                                                 {"darwin", "macOS"},
                                                 {"windows", "Windows"}};
  const auto tool = tools.find(what);
  return tool == tools.end() ? "there is no compiler for this backend"
                             : fmt::format("it needs {}; {}", tool->second, kExportBuildsIt);
}

std::string obstacle_to(const Cell& cell, const Table& table, const Selection& selection,
                        const CudaSeries& toolkit, const Archs& archs) {
  std::string why = cell.needs.torch ? torch_obstacle(cell, table, selection) : "";
  if (const auto& cuda = cell.needs.cuda) {
    if (why.empty()) why = outside(cell.project->cuda, *cuda, "CUDA");
    if (why.empty() && !selection.host) why = compiler_obstacle(cell, table, toolkit);
    if (why.empty()) why = code_obstacle(cell, toolkit, archs);
  }
  return why.empty() ? python_obstacle(cell) : why;
}

}  // namespace km

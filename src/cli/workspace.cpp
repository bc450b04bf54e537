#include "cli/workspace.hpp"

#include "base/console.hpp"
#include "base/error.hpp"
#include "cli/settings.hpp"

namespace km::cli {

std::list<PlannedProject> plan_projects(const MatrixOptions& options) {
  Selection selection{parse_axes(options), split_values(options.variants)};
  std::list<PlannedProject> projects;
  for (const std::string& dir : options.dirs.empty() ? Strings{"."} : options.dirs) {
    // So that `examples/*` may match a README too.
    if (options.dirs.size() > 1 && is_file(dir) && !dir.ends_with("build.toml")) continue;
    Project project = load_project(dir);
    const auto same = [&](const PlannedProject& other) {
      return other.project.root == project.root;
    };
    if (std::ranges::any_of(projects, same)) continue;
    Table table = load_table(project.toolchain_table);
    projects.push_back({std::move(project), std::move(table)});
  }
  if (projects.empty())
    throw InputError("none of the paths is a project", "name a folder with a build.toml");

  const bool host = options.toolchain == "host";
  const Strings& backends = selection.axes.backends;
  const HostFacts active =
      host || options.local ? probe_host(host && (backends.empty() || contains(backends, "cuda")))
                            : HostFacts{};
  if (host) selection.host = active;
  const Archs gpus = options.local ? local_gpu_archs() : Archs{};
  for (PlannedProject& planned : projects) {
    planned.selection = options.local
                            ? select_local(planned.project, planned.table, selection, active, gpus)
                            : selection;
    planned.matrix = plan_matrix(planned.project, planned.table, planned.selection);
  }
  return projects;
}

void require_cells(const std::list<PlannedProject>& projects) {
  size_t cells = 0;
  for (const PlannedProject& planned : projects) {
    const std::string prefix = projects.size() > 1 ? planned.project.name + ": " : "";
    cells += planned.matrix.cells.size();
    for (const auto& [name, reason] : planned.matrix.left_out) {
      console::print(fmt::format("{}not building {}: {}", prefix, name, reason));
    }
    for (const Cell& cell : planned.matrix.cells) {
      for (const std::string& note : cell.notes) {
        console::print(fmt::format("{}{}: {}", prefix, cell.variant.name(), note));
      }
    }
  }
  if (cells == 0) {
    throw InputError("there is nothing to build, for the reasons above",
                     "choose other versions or backends; `kernmill plan` shows the effect");
  }
}

PinnedToolchains install_toolchains(const PlannedProject& planned, Store& store, bool locked) {
  PinnedToolchains pinned(store, planned.table, planned.project.root, locked);
  for (const Cell& cell : planned.matrix.cells) {
    if (cell.compiled()) pinned.provide(cell.needs);
  }
  return pinned;
}

Value left_out_json(const std::list<PlannedProject>& projects) {
  Value list = Value::list();
  for (const PlannedProject& planned : projects) {
    for (const auto& [name, reason] : planned.matrix.left_out) {
      list.push(Value::table()
                    .set("project", planned.project.name)
                    .set("name", name)
                    .set("reason", reason));
    }
  }
  return list;
}

}  // namespace km::cli

#include "pipeline/goals.hpp"

#include "base/command_log.hpp"
#include "base/machine.hpp"

namespace km {
namespace {

Toolchain toolchain_for(const Needs& needs, const PlannedProject& planned, PinnedToolchains& pinned,
                        FileDigests& digests) {
  if (!planned.selection.host) return pinned.provide(needs);
  Toolchain toolchain = host_toolchain(*planned.selection.host, needs, digests);
  for (const std::string& name : needs.depends)
    toolchain.depends.push_back(pinned.dependency(name, true));
  for (const auto& [requirement, folders] : needs.headers) {
    const auto installed = installed_headers(*planned.selection.host, requirement, folders);
    toolchain.headers.push_back(installed ? *installed
                                          : pinned.headers(requirement, folders, needs.cpu));
  }
  return toolchain;
}

}  // namespace

Goals prepare_goals(const std::list<PlannedProject>& projects, const MatrixOptions& options,
                    const BuildOptions& build, FileDigests& digests) {
  const Shortcuts shortcuts{.plain = build.plain,
                            .narrowing = !contains(build.no_shortcuts, "narrowing"),
                            .slicing = !contains(build.no_shortcuts, "slicing"),
                            .probing = !contains(build.no_shortcuts, "probing"),
                            .always = get_env("KERNMILL_ALWAYS_SLICE") == "1"};
  const std::string program = digests.of(own_program());
  const std::string site_packages = build.editable ? probe_host(false).site_packages : "";

  Store store(toolchain_home(), {.offline = options.offline});
  Goals goals;
  for (const PlannedProject& planned : projects) {
    const Project& project = planned.project;
    PinnedToolchains pinned(store, planned.table, project.root, options.locked);
    const Identity& identity = goals.identities[&project] =
        project.hub ? identify(project, planned.flags.words(), digests) : Identity{};
    // A host toolchain takes a moment to identify.
    std::vector<std::pair<Needs, Toolchain>> known;
    for (const Cell& cell : planned.matrix.cells) {
      const auto add = [&](const CellBinary& binary, const Toolchain& toolchain) {
        goals.all.push_back(
            {.cell = cell,
             .binary = binary,
             .toolchain = toolchain,
             .id = project.hub ? identity.extension_id(project, cell.variant.backend) : "",
             .for_here = build.editable || options.local || options.debug,
             .shortcuts = shortcuts,
             .program = program,
             .site_packages = site_packages});
      };
      static const CellBinary nothing;
      if (!cell.compiled()) add(nothing, {});
      for (const CellBinary& binary : cell.binaries) {
        auto found = std::ranges::find(known, binary.needs, &std::pair<Needs, Toolchain>::first);
        if (found == known.end()) {
          found = known.emplace(found, binary.needs,
                                toolchain_for(binary.needs, planned, pinned, digests));
        }
        add(binary, found->second);
      }
    }
    record_pins(pinned, project);
  }
  return goals;
}

void log_unit_commands(const std::vector<Goal>& goals) {
  for (const Goal& goal : goals) {
    const PathMap paths = goal.paths();
    for (const Unit& unit : goal.binary.units) {
      const Invocation command = goal.command(unit);
      log_command(fmt::format("{} {}:", goal.cell.name(), unit.path),
                  command.with({"-c", command.source}), paths);
    }
  }
}

}  // namespace km

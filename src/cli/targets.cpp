#include "cli/targets.hpp"

#include "base/console.hpp"
#include "base/error.hpp"
#include "base/machine.hpp"

namespace km::cli {
namespace {

Toolchain toolchain_for(const Cell& cell, const PlannedProject& planned, PinnedToolchains& pinned,
                        FileDigests& digests) {
  if (!cell.compiled()) return {};
  if (!planned.selection.host) return pinned.provide(cell.needs);
  Toolchain toolchain = host_toolchain(*planned.selection.host, cell.needs, digests);
  if (const std::string& name = cell.needs.cutlass; !name.empty()) {
    toolchain.cutlass = local_cutlass(planned.table.cutlass.at(name));
    if (!toolchain.cutlass) toolchain.cutlass = pinned.cutlass(name);
  }
  return toolchain;
}

size_t torch_versions(const std::vector<Cell>& cells, const Cell& like) {
  return std::ranges::count_if(cells, [&](const Cell& cell) {
    return cell.needs.cuda == like.needs.cuda && cell.needs.cpu == like.needs.cpu;
  });
}

}  // namespace

Targets prepare_targets(const std::list<PlannedProject>& projects, const MatrixOptions& options,
                        const BuildOptions& build, FileDigests& digests) {
  const Strings before = split(get_env("NVCC_PREPEND_FLAGS"), " \t");
  const Strings after = split(get_env("NVCC_APPEND_FLAGS"), " \t");
  Strings overrides = before;
  append(overrides, after);

  const Shortcuts shortcuts{.narrowing = !contains(build.no_shortcuts, "narrowing"),
                            .slicing = !contains(build.no_shortcuts, "slicing")};
  const std::string program = digests.of(own_program());

  Store store(toolchain_home(), {.offline = options.offline});
  Targets targets;
  for (const PlannedProject& planned : projects) {
    const Project& project = planned.project;
    PinnedToolchains pinned(store, planned.table, project.root, options.locked);
    const Identity& identity = targets.identities[&project] = identify(project, overrides, digests);
    for (const Cell& cell : planned.matrix.cells) {
      targets.all.push_back({cell, toolchain_for(cell, planned, pinned, digests),
                             identity.extension_id(project, cell.variant.backend), build.plain,
                             before, after, shortcuts, program,
                             torch_versions(planned.matrix.cells, cell)});
    }
    try {
      if (pinned.save())
        console::print("pinned in " + display_path(project.root / "kernmill.lock"));
    } catch (const Error& error) {
      // A read-only checkout can still be built.
      console::warning(fmt::format("the pins are not recorded: {}", error.what()));
    }
  }
  return targets;
}

}  // namespace km::cli

#include "base/console.hpp"
#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/shared_flags.hpp"
#include "pipeline/settings.hpp"
#include "pipeline/workspace.hpp"

namespace km::cli {
namespace {

struct LockOptions : CellOptions {
  bool update = false;
  bool prune = false;
};

int lock(const MatrixOptions& options, bool update, bool prune) {
  if (options.toolchain == "host") {
    throw InputError("a host toolchain cannot be pinned", "drop `--toolchain host`");
  }
  const auto projects = plan_projects(options);
  require_cells(projects);
  Store store(toolchain_home(), {.offline = options.offline, .update = update});
  Value locks = Value::list();
  for (const PlannedProject& planned : projects) {
    const PinnedToolchains pinned = install_toolchains(planned, store, options.locked);
    const bool changed = pinned.save(prune);
    const fs::path path = planned.project.root / "kernmill.lock";
    Strings names;
    for (const auto& [name, pin] : pinned.used()) names.push_back(name);
    locks.push(
        Value::table().set("path", path.string()).set("changed", changed).set("toolchains", names));
    if (!options.json && !names.empty()) print(join(names, "\n"));
    console::print(names.empty() && !changed
                       ? planned.project.name + " needs no toolchain"
                       : display_path(path) + (changed ? " is written" : " is up to date"));
  }
  if (options.json) print(to_json(Value::table().set("locks", locks)));
  return 0;
}

}  // namespace

void add_lock(Subcommand root) {
  const auto options = std::make_shared<LockOptions>();
  const Subcommand command =
      root.command("lock", "Pin the cells' toolchains in kernmill.lock", options->matrix.json,
                   [=] { return lock(options->matrix, options->update, options->prune); });
  add_matrix_flags(command, *options);
  command.flag("--update", options->update, "Move the pins to the newest packages")
      .excludes("--locked");
  command.flag("--prune", options->prune, "Drop pins that these cells do not use")
      .excludes("--locked");
}

}  // namespace km::cli

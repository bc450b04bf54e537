#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/shared_flags.hpp"
#include "package/build_record.hpp"
#include "pipeline/settings.hpp"
#include "pipeline/workspace.hpp"

namespace km::cli {
namespace {

struct ToolchainOptions : CellOptions {
  Strings names;
  bool all = false;
};

int toolchain_list(bool json) {
  Value list = Value::list();
  Strings rows;
  for (const auto& [tree, pin] : Store(toolchain_home(), {}).list()) {
    const uint64_t bytes = tree_size(tree.dir);
    list.push(Value::table()
                  .set("name", tree.name)
                  .set("path", tree.dir)
                  .set("bytes", bytes)
                  .set("packages", pin_json(pin).find("packages")));
    rows.push_back(fmt::format("{:<32} {:>10}  {}", tree.name, format_size(bytes), tree.dir));
  }
  if (rows.empty()) rows.push_back("no toolchain is installed in " + toolchain_home().string());
  print(json
            ? to_json(Value::table().set("home", toolchain_home().string()).set("toolchains", list))
            : join(rows, "\n"));
  return 0;
}

int toolchain_install(const MatrixOptions& options) {
  if (options.toolchain == "host") {
    throw InputError("a host toolchain is installed by other means", "drop `--toolchain host`");
  }
  const auto projects = plan_projects(options);
  require_cells(projects);
  {
    Store store(toolchain_home(), {.offline = options.offline});
    for (const PlannedProject& planned : projects)
      install_toolchains(planned, store, options.locked);
  }
  return toolchain_list(options.json);
}

int toolchain_remove(const Strings& names, bool all, bool json) {
  if (names.empty() && !all) throw InputError("no toolchain is named", "name one, or pass --all");
  Store store(toolchain_home(), {});
  const std::vector<Installed> installed = store.list();
  Strings known;
  for (const Installed& entry : installed) append_new(known, {entry.tree.name});
  for (const std::string& name : names) {
    if (contains(known, name)) continue;
    throw InputError(name + " is not installed",
                     known.empty() ? "nothing is" : suggest(name, known));
  }
  Strings removed;
  for (const Installed& entry : installed) {
    if (!all && !contains(names, entry.tree.name)) continue;
    store.remove(entry);
    removed.push_back(entry.tree.name);
    if (!json) print("removed " + entry.tree.name);
  }
  if (json) print(to_json(Value::table().set("removed", removed)));
  return 0;
}

}  // namespace

void add_toolchain(Subcommand root) {
  const auto options = std::make_shared<ToolchainOptions>();
  bool& json = options->matrix.json;
  const auto show = [=] { return toolchain_list(options->matrix.json); };
  const Subcommand command =
      root.command("toolchain", "List, fetch and remove pinned toolchains", json, show);
  command.command("list", "Show what is installed (default)", json, show);
  add_matrix_flags(command.command("install", "Fetch what a project's cells need", json,
                                   [=] { return toolchain_install(options->matrix); }),
                   *options);
  const Subcommand remove = command.command("remove", "Delete toolchains", json, [=] {
    return toolchain_remove(options->names, options->all, options->matrix.json);
  });
  remove.option("NAME", options->names, "As `list` shows them");
  remove.flag("--all", options->all, "Every one");
}

}  // namespace km::cli

#include "release/ci_repository.hpp"

#include <set>

#include "base/console.hpp"
#include "project/checkout.hpp"
#include "project/compiler_inputs.hpp"
#include "project/distribution.hpp"
#include "project/locked_torch.hpp"
#include "publish/workflow_template.hpp"

namespace km {
namespace {

// The files and folders outside the project's own that a build reads, with links resolved.
std::set<fs::path> outer_inputs(const Project& project) {
  const fs::path& root = project.root;
  std::set<fs::path> inputs;
  const auto add = [&](const fs::path& path, bool with_neighbours = false) {
    const fs::path real = canonical_folder(root / path);
    if (lies_in(real, root)) return;
    // A header's neighbours are likely to be included next.
    inputs.insert(with_neighbours && !lies_in(root, real.parent_path()) ? real.parent_path()
                                                                        : real);
  };
  if (project.lock_setting) add(read_lock_source(project.lock_setting, root).file);
  if (!project.toolchain_table.empty()) add(project.toolchain_table);
  const Value settings = project.pyproject.find("tool").find("kernmill");
  for (const Value& entry : settings.find("package").find("files").entries()) add(entry.key());
  for (const std::string& row : git_records(root, {"ls-files", "-z", "--stage"})) {
    if (row.starts_with("120000")) add(row.substr(row.find('\t') + 1));
  }
  SourceTree tree(root);
  for (const auto& [path, file] : compiler_inputs(project, tree).files) add(path, true);
  return inputs;
}

// The outermost one that holds `path`; empty if there is none.
fs::path submodule_of(const fs::path& path, const fs::path& repository) {
  fs::path dir = repository;
  for (const fs::path& name : path.lexically_relative(repository)) {
    if (name != "." && is_repository(dir /= name)) return dir;
  }
  return {};
}

void report_unreachable(const fs::path& input, const Project& project, const fs::path& repository) {
  for (const fs::path& outer : superprojects(repository)) {
    if (!lies_in(input, outer)) continue;
    throw InputError(fmt::format("{} reads {}, which no workflow of the submodule {} could see",
                                 project.name, display_path(input), repository.filename().string()),
                     fmt::format("run `kernmill ci github {}` in {}",
                                 project.root.lexically_relative(outer).string(), outer.string()));
  }
  console::warning(
      fmt::format("{} lies outside the repository, so jobs lack it unless a `setup` step makes it",
                  display_path(input)));
}

}  // namespace

fs::path workflow_repository(const fs::path& root) {
  std::vector<fs::path> repositories{git(root, {"rev-parse", "--show-toplevel"}).value_or(root)};
  append(repositories, superprojects(root));
  const auto here = std::ranges::find_if(
      repositories, [](const fs::path& dir) { return lies_in(fs::current_path(), dir); });
  return here == repositories.end() ? repositories.front() : *here;
}

WorkflowPlace workflow_place(const Project& project, const fs::path& repository) {
  WorkflowPlace place;
  if (project.root != repository) place.dir = fs::relative(project.root, repository) / "";
  const bool in_submodule = !submodule_of(project.root, repository).empty();
  const auto add = [&](const fs::path& input) {
    // To the repository around it, a submodule is one file.
    const fs::path submodule = submodule_of(input, repository);
    const std::string path = (submodule.empty() ? input : submodule).lexically_relative(repository);
    std::string pattern = path == "." ? "**" : path;
    for (char& c : pattern) c = has(workflow::kPatternSigns, {&c, 1}) ? '*' : c;
    if (submodule.empty() && path != "." && is_dir(input)) pattern += "/**";
    append_new(place.paths, {pattern});
    if (submodule.empty()) return;
    append_new(place.paths, {".gitmodules"});
    if (in_submodule) append_new(place.submodules, {path});
  };
  add(project.root);
  for (const fs::path& input : outer_inputs(project)) {
    if (!lies_in(input, repository)) {
      report_unreachable(input, project, repository);
      continue;
    }
    add(input);
  }
  if (project.lock_setting) {
    const fs::path lock = read_lock_source(project.lock_setting, project.root).file;
    if (git(lock.parent_path(), {"check-ignore", "--", lock.filename()}))
      console::warning(fmt::format("git ignores {}, so jobs lack it", display_path(lock)));
  }
  return place;
}

}  // namespace km

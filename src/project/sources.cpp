#include "project/sources.hpp"

#include "base/error.hpp"
#include "base/process.hpp"
#include "project/checkout.hpp"
#include "project/description.hpp"
#include "project/package_files.hpp"
#include "project/requirements.hpp"

namespace km {
namespace {

Value without(const Value& table, std::initializer_list<std::string_view> keys) {
  Value kept = Value::table();
  for (const Value& entry : table.entries()) {
    if (!is_one_of(entry.key(), keys)) kept.push(entry);
  }
  return kept;
}

// A comment, or a setting of how to test or where to publish, makes no artifact stale.
std::string build_settings(const Project& project) {
  const Value kernel = project.hub ? read_toml(project.root / "build.toml") : Value();
  const Value own = project.pyproject.find("tool").find("kernmill");
  return to_json(without(kernel, {"general"})) + to_json(without(kernel.find("general"), {"hub"})) +
         to_json(without(own, {"audit", "publish", "sdist", "test"})) +
         sha256_file(project.toolchain_table);
}

SourceFiles spelled_files(SourceTree& tree, const Strings& paths) {
  SourceFiles files;
  for (const std::string& path : paths) {
    if (is_file(tree.root() / path)) files[path] = tree.file(path, true);
  }
  return files;
}

std::pair<SourceFiles, MachineInputs> all_inputs(const Project& project, SourceTree& tree) {
  CompilerInputs inputs = compiler_inputs(project, tree);
  inputs.files.merge(inputs.possible);
  return {std::move(inputs.files), machine_inputs(project, tree, inputs.absolute)};
}

std::string content_of(const fs::path& file, FileDigests& digests) {
  const std::string digest = digests.of(file);
  return !digest.empty() && is_program(file) ? digest + "x" : digest;
}

// A header that git ignores is named by the include folder that it lies in, or not at all.
void drop_private_headers(CompilerInputs& inputs, const Choice& choice) {
  for (const std::string& path : inputs.included) {
    const auto holds = [&](const std::string& folder) { return path.starts_with(folder + "/"); };
    if (inputs.files.at(path).standing != Standing::ignored || choice.include.cover(path) ||
        std::ranges::any_of(inputs.folders, holds)) {
      continue;
    }
    if (!choice.exclude.cover(path)) {
      throw InputError(fmt::format("a source includes {}, which git ignores", path),
                       "list it under `include` or `exclude` in [tool.kernmill.sdist]");
    }
    inputs.files.erase(path);
  }
}

}  // namespace

Sources::Sources(fs::path root, SourceFiles files, std::string settings, FileDigests& digests,
                 const MachineInputs& machine)
    : root_(std::move(root)), files_(std::move(files)), settings_(std::move(settings)) {
  for (const auto& [path, file] : files_) {
    if (!(contents_[path] = content_of(root_ / path, digests)).empty()) continue;
    throw InputError(display_path(root_ / path) + " cannot be read", "check its permissions");
  }
  if (machine.named.empty()) return;
  Strings parts;
  for (const std::string& path : machine.files) append(parts, {path, digests.of(path)});
  machine_ = sha256_parts(machine.named) + ":" + sha256_parts(parts);
}

bool Sources::machine_differs(const std::string& digest) const {
  return digest != machine_ && digest.starts_with(machine_.substr(0, machine_.find(':')) + ":");
}

std::string Sources::content_digest() const {
  Strings parts;
  for (const auto& [path, content] : contents_) append(parts, {path, content});
  return sha256_parts(parts);
}

std::string Sources::digest(const Strings& made) const {
  Sources own = *this;
  own.contents_.erase("build.toml");  // the settings stand for it
  for (const std::string& path : made) own.contents_.erase(path);
  return sha256_parts({own.content_digest(), settings_});
}

std::string Sources::settled_digest(FileDigests& digests, const Strings& made) const {
  const std::set<std::string> excused(made.begin(), made.end());
  for (const auto& [path, content] : contents_) {
    if (!excused.contains(path) && content_of(root_ / path, digests) != content)
      return "changed during the build";
  }
  return digest(made);
}

bool Sources::edited_outside() const {
  std::map<fs::path, Strings> by_folder;
  for (const auto& [path, file] : files_) {
    if (!file.elsewhere.empty() && file.standing == Standing::tracked) {
      const fs::path real = file.elsewhere;
      by_folder[repository_around(real.parent_path()).value_or("/")].push_back(real);
    }
  }
  return std::ranges::any_of(by_folder, [](const auto& entry) {
    const auto& [top, files] = entry;
    const Strings edited = git_records(top, {"diff", "-z", "--name-only", "HEAD", "--"});
    const std::set<std::string> ours(files.begin(), files.end());
    return std::ranges::any_of(
        edited, [&top = top, &ours](auto& path) { return ours.contains(top / path); });
  });
}

Sources variant_sources(const Project& project, FileDigests& digests, Strings* package) {
  SourceTree tree(project.root);
  Project kernel = project;
  kernel.targets.clear();
  auto [files, machine] = all_inputs(kernel, tree);
  files.merge(spelled_files(tree, {"build.toml"}));
  for (const auto& [path, file] : variant_package(project, tree)) {
    files.emplace(path, file);
    if (package != nullptr) package->push_back(path.substr(project.python_dir().size() + 1));
  }
  return {project.root, std::move(files), build_settings(project), digests, machine};
}

Sources wheel_sources(const Project& project, const Distribution& distribution,
                      FileDigests& digests) {
  SourceTree tree(project.root);
  Strings named = read_requirements(distribution).files;
  append(named, hook_scripts(distribution));
  named.emplace_back("build.toml");
  SourceFiles files = spelled_files(tree, named);
  auto [inputs, machine] = all_inputs(project, tree);
  files.merge(inputs);
  for (const PackageFile& file : package_files(distribution, {.before_hook = true}))
    files.emplace(file.origin, file.state);
  return {project.root, std::move(files), to_json(distribution.project()) + build_settings(project),
          digests, machine};
}

Sources description_sources(const Distribution& distribution, FileDigests& digests) {
  SourceTree tree(distribution.root);
  SourceFiles files;
  for (const std::string& path : describe(distribution).files) files[path] = tree.file(path, false);
  return {distribution.root, std::move(files), "", digests};
}

Strings hook_scripts(const Distribution& distribution) {
  const Strings argv = distribution.setting("wheel").find("before-pack").strings();
  Strings scripts;
  for (size_t i = 0; i < argv.size(); ++i) {
    const fs::path path = fs::path(argv[i]).lexically_normal();
    const bool script =
        i == 0 ? has(argv[0], "/") : is_one_of(path.extension().native(), {".py", ".sh"});
    const fs::path file = distribution.root / path;
    if (script && path.is_relative() && is_file(file) && !is_binary(file)) scripts.push_back(path);
  }
  return scripts;
}

SourceFiles shipped_sources(const Project& project, SourceTree& tree) {
  const Value settings = project.pyproject.find("tool").find("kernmill").find("sdist");
  Strings seen;
  const Choice choice{.include = Patterns(settings.find("include")),
                      .exclude = Patterns(settings.find("exclude")),
                      .kind = [&](const auto& path) { return !is_binary(project.root / path); },
                      .worst = Standing::loose,
                      .table = "[tool.kernmill.sdist]",
                      .seen = &seen};
  SourceFiles chosen = tree.choose(".", choice);
  choice.include.require_use(seen, "give its path from pyproject.toml");

  CompilerInputs inputs = compiler_inputs(project, tree);
  drop_private_headers(inputs, choice);
  SourceFiles files = spelled_files(tree, {"build.toml", "pyproject.toml", "kernmill.lock"});
  if (const fs::path& table = project.toolchain_table; !table.empty()) {
    const std::string path = table.lexically_normal().lexically_relative(project.root);
    if (stays_inside(path)) files.merge(spelled_files(tree, {path}));
  }
  files.merge(inputs.files);
  files.merge(chosen);
  for (const std::string& folder : inputs.folders) {
    if (folder == ".") continue;
    // The manifest names a folder that git ignores as a whole, such as a download.
    const bool whole = tree.standing(folder) == Standing::ignored;
    const bool inside = stays_inside(folder);
    files.merge(tree.choose(folder, {.kind =
                                         [&](const auto& path) {
                                           return inside || whole ? is_native_source(path)
                                                                  : !is_binary(project.root / path);
                                         },
                                     .worst = whole ? Standing::ignored : Standing::loose}));
  }
  std::erase_if(files, [&](const auto& file) { return project.generators.make(file.first); });
  return files;
}

}  // namespace km

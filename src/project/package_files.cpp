#include "project/package_files.hpp"

#include <array>

#include "base/error.hpp"
#include "project/description.hpp"
#include "project/source_tree.hpp"

namespace km {
namespace {

constexpr std::array kPackageParents{"src/", "", "python/"};

Strings read_roots(const fs::path& root, const Value& list) {
  Strings roots;
  for (const Value& item : list.items()) {
    const std::string path = read_path(item);
    const bool module = path.ends_with(".py") && is_file(root / path);
    if (!stays_inside(path) || path == "." || !(module || is_dir(root / path))) {
      item.fail(fmt::format("names {}, which is no folder or module in the project", path),
                R"(give each top-level package's path, like "src/my_package")");
    }
    const fs::path name = module ? fs::path(path).stem() : fs::path(path).filename();
    if (!is_dotted_identifier(replace_all(name.native(), "-stubs", "")) || name.has_extension()) {
      item.fail(fmt::format("names {}, which Python cannot import", path), "rename it");
    }
    append_new(roots, {path});
  }
  return roots;
}

// A wheel that silently lacked the project's Python code would install, and then fail.
void refuse_other_packages(const Distribution& distribution) {
  Strings found;
  for (const std::string parent : kPackageParents) {
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator(distribution.root / parent, ignored)) {
      const std::string name = entry.path().filename();
      if (is_file(entry.path() / "__init__.py") &&
          !starts_with_any(name, {"test", "bench", "example", "doc", "scripts", "tools"})) {
        found.push_back(parent + name);
      }
    }
  }
  if (found.empty()) return;
  std::ranges::sort(found);
  distribution.project().find("name").fail(
      fmt::format("is \"{}\", but there is no package {}", distribution.name,
                  distribution.module()),
      fmt::format("write `packages = [\"{}\"]` in [tool.kernmill.package]", join(found, "\", \"")));
}

Strings find_roots(const Distribution& distribution) {
  // "Acme.fast-ops" may be the package acme_fast_ops, Acme_fast_ops, or fast_ops in Acme/.
  const std::string written = replace_all(distribution.name, "-", "_");
  for (const char* mark : {"/__init__.py", ".py", ""}) {
    for (const std::string& name :
         {distribution.module(), replace_all(written, ".", "_"), replace_all(written, ".", "/")}) {
      for (const std::string parent : kPackageParents) {
        const fs::path path = distribution.root / (parent + name + mark);
        if (*mark == '\0' ? !is_dir(path) : !is_file(path)) continue;
        const std::string top = split(*mark == '.' ? name + mark : name, "/")[0];
        return {parent + top};
      }
    }
  }
  refuse_other_packages(distribution);
  return {};
}

std::string path_in_wheel(const std::string& file, const std::string& base,
                          const std::string& target) {
  return fs::path(target + file.substr(base.size())).lexically_normal();
}

bool has_ending(const std::string& file, const Strings& endings) {
  return std::ranges::any_of(endings, [&](auto& ending) { return file.ends_with("." + ending); });
}

// `endings` ship whatever they are, and `sources` lets C, C++ and CUDA files do so.
Choice package_choice(const fs::path& root, const Value& settings, Strings endings, bool sources) {
  return {.include = Patterns(settings.find("include")),
          .exclude = Patterns(settings.find("exclude")),
          .kind =
              [root, endings = std::move(endings), sources](const std::string& file) {
                return file.ends_with(".py") || has_ending(file, endings) ||
                       ((sources || !is_native_source(file)) && !is_binary(root / file));
              },
          .table = "[tool.kernmill.package]",
          .refuses_pointers = true};
}

// Else the package would be missing without a word.
void refuse_if_ignored(SourceTree& tree, const std::string& base, const Choice& choice,
                       const SourceFiles& chosen) {
  const std::string init = base + "/__init__.py";
  const std::string& path = is_file(tree.root() / init) ? init : base;
  if ((path == init ? chosen.contains(init) : !chosen.empty()) || choice.exclude.cover(path) ||
      !fs::exists(tree.root() / path) || tree.standing(path) != Standing::ignored) {
    return;
  }
  throw InputError(
      fmt::format("{} would be left out, since it is ignored", display_path(tree.root() / path)),
      "add it to git, or list it under `include` in [tool.kernmill.package]");
}

class Selection {
 public:
  Selection(const Distribution& distribution, const PackageMoment& moment)
      : distribution_(distribution),
        moment_(moment),
        hook_follows_(moment.before_hook && distribution.setting("wheel").find("before-pack")),
        settings_(distribution.setting("package")),
        tree_(distribution.root),
        executable_(settings_.find("executable")) {}

  void add_packages() {
    const bool sources = settings_.find("sources").boolean_or(false);
    for (const std::string& base : package_roots(distribution_)) {
      add(base, fs::path(base).filename(), sources);
    }
  }

  // These win over a package's own, which may be links that an editable install has left.
  void add_placed_files() {
    auto packaged = std::exchange(files_, {});
    for (const Value& entry : settings_.find("files").entries()) {
      if (entry.type() == Value::Type::table) {
        entry.fail("is a nested table", "put a path that has dots in quotes");
      }
      const std::string base = read_path(Value(entry.key()));
      const std::string target = read_path(entry);
      if (!stays_inside(target) || target == "." || has(target, ".dist-info")) {
        entry.fail("is not a path in the wheel", "write it like \"my_package/data\"");
      }
      if (!stays_inside(base) || base == "." ||
          !(moment_.before_hook || fs::exists(distribution_.root / base))) {
        entry.fail("is no file or folder in the project", "give its path from pyproject.toml");
      }
      add(base, target, true);
    }
    files_.merge(packaged);
  }

  void check_patterns() const {
    const std::string hint = "it must match files in a package, by their path from pyproject.toml";
    Patterns(settings_.find("include")).require_use(seen_, hint);
    executable_.require_use(seen_, hint);
  }

  std::vector<PackageFile> files() {
    // What an editable install left there is out of date.
    if (const auto path = version_file_path(distribution_)) files_.erase(*path);
    if (const auto& kernel = distribution_.kernel)
      files_.erase(fs::path(kernel->package).filename() / "_ops.py");
    std::vector<PackageFile> result;
    result.reserve(files_.size());
    for (auto& [path, file] : files_) result.push_back(std::move(file));
    return result;
  }

 private:
  void add(const std::string& base, const std::string& target, bool sources) {
    const auto& kernel = distribution_.kernel;
    Choice choice = package_choice(distribution_.root, settings_,
                                   kernel ? kernel->endings : Strings{}, sources);
    choice.made = moment_.made;
    choice.seen = &seen_;
    if (moment_.ignored_too) choice.worst = Standing::ignored;
    choice.before_hook = hook_follows_;
    const SourceFiles chosen = tree_.choose(base, choice);
    if (!hook_follows_) refuse_if_ignored(tree_, base, choice, chosen);
    for (const auto& [file, state] : chosen) {
      const std::string path = path_in_wheel(file, base, target);
      const fs::path source = distribution_.root / file;
      const auto [place, added] = files_.emplace(
          path,
          PackageFile{path, file, source, state, executable_.cover(file) || is_program(source)});
      if (!added && place->second.source != source) {
        settings_.fail(fmt::format("puts both {} and {} at {}", display_path(place->second.source),
                                   display_path(source), path),
                       "exclude or rename one of them");
      }
    }
  }

  const Distribution& distribution_;
  const PackageMoment& moment_;
  const bool hook_follows_;
  const Value settings_;
  SourceTree tree_;
  const Patterns executable_;
  Strings seen_;
  std::map<std::string, PackageFile> files_;
};

}  // namespace

Strings package_roots(const Distribution& distribution) {
  if (const Value list = distribution.setting("package").find("packages")) {
    return read_roots(distribution.root, list);
  }
  return distribution.kernel ? Strings{distribution.kernel->package} : find_roots(distribution);
}

std::string place_in_packages(const Strings& roots, const std::string& path) {
  for (const fs::path root : roots) {
    if (path == root.filename() || path.starts_with(root.filename().native() + "/")) {
      return root.parent_path() / path;
    }
  }
  return "";
}

std::vector<PackageFile> package_files(const Distribution& distribution,
                                       const PackageMoment& moment) {
  Selection selection(distribution, moment);
  selection.add_packages();
  selection.add_placed_files();
  if (!moment.before_hook) selection.check_patterns();
  return selection.files();
}

SourceFiles variant_package(const Project& project, SourceTree& tree) {
  const std::string base = project.python_dir();
  const Choice choice =
      package_choice(project.root, project.pyproject.find("tool").find("kernmill").find("package"),
                     project.pyext, false);
  SourceFiles files = tree.choose(base, choice);
  refuse_if_ignored(tree, base, choice, files);
  std::erase_if(files, [&](const auto& file) {
    const std::string name = file.first.substr(base.size() + 1);
    // Left-overs of another builder's in-place build must not replace what we generate.
    return name == "_ops.py" || name.starts_with("metadata.json") ||
           !(name.ends_with(".py") || has_ending(name, project.pyext));
  });
  return files;
}

SourceFiles benchmark_files(SourceTree& tree) {
  SourceFiles files = tree.match("benchmarks/benchmark*.py");
  std::erase_if(files, [](const auto& file) { return file.second.standing == Standing::ignored; });
  return files;
}

std::optional<std::string> version_file_path(const Distribution& distribution) {
  const Value setting = distribution.setting("version").find("file");
  if (!setting) return std::nullopt;
  const std::string file = read_path(setting);
  if (file.ends_with("/__init__.py")) {
    setting.fail("would replace the package's code", "name a file of its own, like _version.py");
  }
  const Strings roots = package_roots(distribution);
  for (const std::string& base : roots) {
    if (file.starts_with(base + "/")) return path_in_wheel(file, base, fs::path(base).filename());
  }
  setting.fail("is not inside a package",
               fmt::format("write it like \"{}/_version.py\"", roots.empty() ? "pkg" : roots[0]));
}

bool is_program(const fs::path& file) {
  if ((fs::status(file).permissions() & fs::perms::owner_exec) == fs::perms::none) return false;
  const MappedFile content(file);
  return starts_with_any(content.bytes(), {"#!", "\177ELF"});
}

}  // namespace km

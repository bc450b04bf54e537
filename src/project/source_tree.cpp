#include "project/source_tree.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "base/glob.hpp"
#include "formats/elf.hpp"
#include "project/checkout.hpp"
#include "project/project.hpp"

namespace km {

bool is_junk(const fs::path& path) {
  const std::string name = path.filename();
  return is_one_of(name, {"__pycache__", ".git", ".hg", ".svn", ".DS_Store", "Thumbs.db",
                          "desktop.ini", ".ipynb_checkpoints", "node_modules"}) ||
         is_one_of(path.extension().native(), {".pyc", ".pyo", ".swp", ".swo", ".orig", ".rej",
                                               ".bak", ".egg-info", ".dist-info"}) ||
         starts_with_any(name, {"._", ".#", "#", ".tmp-"}) || name.ends_with('~') ||
         (is_dir(path) && (is_file(path / "pyvenv.cfg") || is_dir(path / "conda-meta") ||
                           is_file(path / "CACHEDIR.TAG") || is_file(path / "CMakeCache.txt") ||
                           is_file(path / kExportListing)));
}

bool is_native_source(const fs::path& path) { return is_source(path) || is_header(path); }

bool is_binary(const fs::path& path) {
  if (is_one_of(path.extension().native(), {".so", ".o", ".a", ".pyd", ".dll", ".dylib", ".whl"})) {
    return true;
  }
  // One that cannot be read is reported by whatever needs it.
  return is_file(path) && access(path.c_str(), R_OK) == 0 &&
         is_cpu_elf(file_start(path, kElfStart));
}

Patterns::Patterns(const Value& list) {
  for (const Value& item : list.items()) {
    std::string pattern = replace_all(item.string(), "\\", "/");
    if (split(pattern, "/").empty() || pattern.starts_with('!') ||
        contains(split(pattern, "/"), "..")) {
      item.fail(fmt::format("cannot hold \"{}\"", pattern),
                R"(write a pattern from the project's root, like "pkg/data" or "*.json")");
    }
    if (pattern.ends_with('/')) pattern.pop_back();
    patterns_.emplace_back(has(pattern, "/") ? pattern : "**/" + pattern, item);
  }
}

bool Patterns::cover(std::string_view path) const {
  return std::ranges::any_of(patterns_,
                             [&](const auto& pattern) { return glob_covers(pattern.first, path); });
}

void Patterns::require_use(const Strings& paths, const std::string& hint) const {
  for (const auto& pattern : patterns_) {
    if (std::ranges::none_of(paths, [&](auto& path) { return glob_covers(pattern.first, path); })) {
      pattern.second.fail(fmt::format("has \"{}\", which matches no file", pattern.second.string()),
                          hint);
    }
  }
}

SourceTree::SourceTree(fs::path root) : root_(std::move(root)) {
  if (is_sdist(root_)) return;
  // A new project counts too, unless the repository around it ignores all of it.
  if (!is_checkout(root_) && git(root_, {"check-ignore", "-q", "."})) return;
  const Strings paths =
      git_files(root_, {"--others", "--ignored", "--exclude-standard", "--directory"});
  ignored_ = {paths.begin(), paths.end()};
  if (ignored_.contains("pyproject.toml") || ignored_.contains("build.toml")) ignored_.clear();
}

Strings SourceTree::files(const std::string& path) const {
  if (is_file(root_ / path)) return {path};
  const std::string prefix = path == "." ? "" : path + "/";
  Strings found;
  const auto enter = [](const fs::path& dir) { return !is_junk(dir) && !leads_back(dir); };
  for (const std::string& name : list_files(root_ / prefix, enter)) {
    if (!is_junk(root_ / prefix / name)) found.push_back(prefix + name);
  }
  return found;
}

Strings SourceTree::broken_links(const std::string& path) const {
  Strings found;
  std::error_code ignored;
  for (fs::recursive_directory_iterator
           entry(root_ / path, fs::directory_options::skip_permission_denied, ignored),
       end;
       entry != end; entry.increment(ignored)) {
    if (is_junk(entry->path())) {
      entry.disable_recursion_pending();
    } else if (entry->is_symlink(ignored) && !fs::exists(entry->path(), ignored)) {
      found.push_back(entry->path().lexically_relative(root_));
    }
  }
  return found;
}

bool SourceTree::is_private(const std::string& path, const std::string& base) const {
  if (has(base == "." ? "/" + path : path.substr(base.size()), "/.")) return true;
  for (size_t end = path.find('/'); end != std::string::npos; end = path.find('/', end + 1)) {
    // Git lists a link to a folder as a file.
    if (ignored_.contains(path.substr(0, end + 1)) || ignored_.contains(path.substr(0, end))) {
      return true;
    }
  }
  return ignored_.contains(path);
}

bool is_output(const std::string& file) {
  return starts_with_any(file, {"build/", "dist/", "result/", "wheelhouse/"});
}

fs::path project_root(const fs::path& dir) {
  const bool names_file = is_one_of(dir.filename().native(), {"build.toml", "pyproject.toml"});
  const fs::path folder = names_file ? fs::absolute(dir).parent_path() : dir;
  const char* hint = "name a project's folder, or start one with `kernmill init --name OWNER/NAME`";
  if (!is_file(folder / "build.toml") && !is_file(folder / "pyproject.toml")) {
    throw InputError(fmt::format("there is no build.toml or pyproject.toml in {}", dir.string()),
                     hint);
  }
  return fs::canonical(folder);
}

}  // namespace km

#include "project/source_tree.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/console.hpp"
#include "base/error.hpp"
#include "base/glob.hpp"
#include "base/process.hpp"
#include "compat/claims.hpp"
#include "objects/elf.hpp"
#include "project/placed_files.hpp"
#include "project/project.hpp"

namespace km {
namespace {

// Links that fork and join again give a folder exponentially many names.
constexpr unsigned kMostWays = 256;

std::string_view last_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// Bytecode, and what editors and file browsers leave.
bool is_junk_file(std::string_view name) {
  const size_t dot = name.rfind('.');
  return is_one_of(name, {".git", ".DS_Store", "Thumbs.db", "desktop.ini"}) ||
         (dot != name.npos &&
          is_one_of(name.substr(dot), {".pyc", ".pyo", ".swp", ".swo", ".orig", ".rej", ".bak"})) ||
         starts_with_any(name, {"._", ".#", "#", ".tmp-"}) || name.ends_with('~');
}

bool is_built_variant(const std::string& dir) {
  return is_file(dir + "/metadata.json") && variant_claims(last_name(dir));
}

bool is_lfs_pointer(const std::string& file, uint64_t size) {
  constexpr std::string_view kStart = "version https://git-lfs.github.com/spec/v1\noid sha256:";
  // With the digest, and a line for the size.
  return size > 120 && size < 150 && try_read_file(file).value_or("").starts_with(kStart);
}

// Completes "..., or remove it".
const char* way_out_of(std::string_view fault) {
  return fault.ends_with("read")                  ? "check the permissions"
         : has(fault, "sparse")                   ? "run `git sparse-checkout disable`"
         : has(fault, "Git LFS")                  ? "run `git lfs pull`"
         : has_any(fault, {"loop", "links lead"}) ? "point it elsewhere"
                                                  : "check out its submodule";
}

// A command may walk a folder several times.
void warn_once(const std::string& message) {
  static std::set<std::string> told;
  if (told.insert(message).second) console::warning(message);
}

}  // namespace

bool is_tool_folder(const fs::path& dir) {
  const auto holds = [&](const char* name) {
    return access(fmt::format("{}/{}", dir.native(), name).c_str(), F_OK) == 0;
  };
  const std::string_view name = last_name(dir.native());
  // A toolchain's name ends in 12 digits of its seal.
  const std::string_view ending = name.substr(name.rfind('-') + 1);
  const bool sealed = ending.size() == 12 && is_hex(ending);
  return is_one_of(name, {".git", ".hg", ".svn", "__pycache__"}) ||
         name.starts_with(".kernmill-") || holds("pyvenv.cfg") || holds("conda-meta") ||
         holds("CACHEDIR.TAG") || holds("CMakeCache.txt") || holds(kExportListing) ||
         (name.ends_with(".egg-info") && holds("PKG-INFO")) ||
         (name.ends_with(".dist-info") && holds("METADATA")) || (sealed && holds("kernmill.lock"));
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

std::vector<Strings> Patterns::covering(std::string_view path) const {
  std::vector<Strings> found;
  for (const auto& [pattern, origin] : patterns_) {
    if (glob_covers(pattern, path)) found.push_back(split(pattern, "/"));
  }
  return found;
}

bool Patterns::may_cover_below(std::string_view folder) const {
  return std::ranges::any_of(
      patterns_, [&](const auto& pattern) { return glob_may_match_below(pattern.first, folder); });
}

bool Patterns::spell(std::string_view path) const {
  return std::ranges::any_of(patterns_, [&](const auto& pattern) {
    return is_one_of(pattern.second.string(), {path, last_name(path)});
  });
}

void Patterns::require_use(const Strings& paths, const std::string& hint) const {
  for (const auto& pattern : patterns_) {
    if (std::ranges::none_of(paths, [&](auto& path) { return glob_covers(pattern.first, path); })) {
      pattern.second.fail(
          fmt::format("has \"{}\", which matches no file that may ship", pattern.second.string()),
          hint);
    }
  }
}

SourceTree::SourceTree(fs::path root) : root_(std::move(root)) {
  nodes_[""] = nodes_["."] = {.real = root_ == "/" ? "" : root_.native()};
}

// Many commands walk nothing, and need not wait for git.
GitView& SourceTree::git() {
  if (git_) return *git_;
  placed_ = placed_files(root_);
  return git_.emplace(root_);
}

const SourceTree::Node& SourceTree::at(const std::string& path) {
  if (const auto known = nodes_.find(path); known != nodes_.end()) return known->second;
  const fs::path way = path;
  if (way.is_absolute()) return at(way.lexically_normal().lexically_relative(root_));
  const Node& folder = at(way.parent_path());
  if (!way.has_filename() || way.filename() == ".") return folder;
  if (way.filename() != "..") return nodes_[path] = child(folder, way.filename());
  return nodes_[path] = {.path = path, .real = folder.real.substr(0, folder.real.rfind('/'))};
}

SourceTree::Node SourceTree::child(const Node& folder, const std::string& name) {
  Node node{.path = folder.path.empty() ? name : fmt::format("{}/{}", folder.path, name),
            .real = fmt::format("{}/{}", folder.real, name),
            .links = folder.links,
            .left = folder.left};
  struct stat info{};
  node.is_link = lstat(node.real.c_str(), &info) == 0 && S_ISLNK(info.st_mode);
  if (node.is_link) {
    node.standing = node.links = std::max(node.links, git().of(node.real, false));
    if (stat(node.real.c_str(), &info) != 0) {
      node.kind = Kind::broken_link;
      return node;
    }
    node.real = fs::canonical(node.real);
    if (node.real == "/") node.real.clear();
    node.left.push_back(folder.real);
    node.loops = std::ranges::any_of(node.left, [&](auto& dir) { return lies_in(dir, node.real); });
  }
  node.kind = S_ISDIR(info.st_mode)   ? Kind::folder
              : S_ISREG(info.st_mode) ? Kind::file
                                      : Kind::other;
  node.size = info.st_size;
  const bool is_folder = node.kind == Kind::folder;
  Standing own = git().of(node.real, is_folder);
  if (own != Standing::tracked && !node.left.empty() &&
      git().ignores((root_ / node.path).lexically_normal(), is_folder)) {
    own = Standing::ignored;
  }
  node.standing = std::max(node.links, own);
  return node;
}

SourceFile SourceTree::file_of(const Node& node, bool spelled) const {
  const bool inside = node.real.starts_with(root_.native() + "/");
  return {node.standing, spelled, inside ? "" : node.real};
}

bool SourceTree::is_left_over(const Node& node) const {
  if (node.kind == Kind::other) return true;
  if (placed_.contains(node.path) &&
      (node.is_link ? node.links : node.standing) != Standing::tracked)
    return true;
  return node.kind == Kind::folder ? is_tool_folder(node.real) : is_junk_file(last_name(node.path));
}

// A pattern must name the very thing that git ignores: the folder, the file, or all files of its
// kind. So `*.cubin` takes generated cubins, but neither `data` nor `*.json` takes data/key.json
// if git ignores just that file. Git is asked about a kind by way of a name that nobody has.
bool SourceTree::names_ignored(const Strings& pattern, const Node& top, const Node& node) {
  constexpr const char* kAnyName = "any-name";
  const Strings names = split(node.path.substr(top.path.size()), "/");
  for (const std::string& name : names) {
    const auto spells = [&](auto& part) { return part[0] == '.' && glob_matches(part, name); };
    if (name[0] == '.' && std::ranges::none_of(pattern, spells)) return false;
  }
  const Node* around = &top;
  for (const std::string& name : names) {
    const Node& step = &name == &names.back() ? node : at(fs::path(around->path) / name);
    if (step.standing != Standing::ignored) {
      around = &step;
      continue;
    }
    const auto ignores_all = [&](const std::string& part) {
      const fs::path any = root_ / around->path / replace_all(part, "*", kAnyName);
      return git().ignores(any.lexically_normal(), step.kind == Kind::folder);
    };
    if (contains(pattern, name)) return true;
    if (around->standing == Standing::ignored || ignores_all("*"))
      return around == &top || contains(pattern, std::string(last_name(around->path)));
    return std::ranges::any_of(
        pattern, [&](auto& part) { return glob_matches(part, name) && ignores_all(part); });
  }
  return true;
}

bool SourceTree::includes(const Patterns& include, const Node& top, const Node& node) {
  return std::ranges::any_of(include.covering(node.path), [&](const Strings& pattern) {
    return node.standing != Standing::ignored || names_ignored(pattern, top, node);
  });
}

// Completes "PATH ...". Empty if there is none.
std::string SourceTree::fault_of(const Node& node) {
  if (node.kind == Kind::broken_link) {
    const int cause = access(node.real.c_str(), F_OK) == 0 ? 0 : errno;
    return fmt::format("is a link to {}, which {}", fs::read_symlink(node.real).string(),
                       cause == ELOOP    ? "leads in a loop"
                       : cause == EACCES ? "cannot be read"
                                         : "does not exist");
  }
  if (node.kind != Kind::folder) return {};
  if (node.loops) return "is a link to a folder that holds it, which makes a loop";
  if (!node.left.empty() && ++ways_[node.real] > kMostWays)
    return fmt::format("is a folder that links lead to in over {} ways", kMostWays);
  if (access(node.real.c_str(), R_OK | X_OK) != 0) return "is a folder that cannot be read";
  const bool absent = git().is_submodule(node.real) && fs::is_empty(node.real);
  return absent ? "is a submodule that is not checked out" : "";
}

Strings SourceTree::left_out_below(const Node& folder) {
  Strings paths = git().left_out_below(folder.real);
  for (std::string& path : paths)
    path = fs::path(folder.path) / path.substr(folder.real.size() + 1);
  return paths;
}

void SourceTree::walk(const Node& folder, const std::function<bool(const Node&)>& visit) {
  throw_if_interrupted();
  std::set<std::string> names;  // in order, so that the first fault is always the same
  std::error_code error;
  for (fs::directory_iterator entry(folder.real + "/", error), end; entry != end;
       entry.increment(error)) {
    names.emplace(last_name(entry->path().native()));
  }
  if (error && error != std::errc::no_such_file_or_directory) {
    throw InputError(
        fmt::format("cannot read {}: {}", display_path(root_ / folder.path), error.message()),
        "check its permissions");
  }
  for (const std::string& name : names) {
    const Node node = child(folder, name);
    if (!is_left_over(node) && visit(node)) walk(node, visit);
  }
}

SourceFiles SourceTree::choose(const std::string& base, const Choice& choice) {
  const Node& top = at(base);
  ways_.clear();
  const auto refuse = [&](const Node& node, const std::string& fault) {
    if (choice.table == nullptr || (choice.before_hook && node.kind == Kind::broken_link)) return;
    throw InputError(
        fmt::format("{} {}", display_path(root_ / node.path), fault),
        fmt::format("{}, or remove it{}{}", way_out_of(fault),
                    *choice.table == '\0' ? "" : ", or add it to `exclude` in ", choice.table));
  };
  SourceFiles files;
  const auto take = [&](const std::string& path, const Node& node, bool spelled) {
    if (choice.refuses_pointers && is_lfs_pointer(node.real, node.size))
      refuse(node, "is only a pointer to a file in Git LFS");
    files.emplace(path, file_of(node, spelled));
  };
  const auto is_eligible = [&](const std::string& path, bool folder) {
    const bool visible = !path.starts_with('.') || top.path.starts_with('.');
    return visible && path.find("/.", top.path.size()) == path.npos &&
           (folder || !choice.kind || choice.kind(path));
  };
  if (choice.exclude.cover(base)) return files;
  for (const std::string& path : left_out_below(top)) {
    if (!choice.exclude.cover(path) && (is_eligible(path, false) || choice.include.cover(path)))
      refuse({.path = path}, "is left out of this sparse checkout");
  }
  if (top.kind == Kind::file) {
    if (choice.seen != nullptr) choice.seen->push_back(base);
    take(base, top, true);
  }
  if (top.kind == Kind::file || top.kind == Kind::other) return files;
  if (const std::string fault = top.loops ? "" : fault_of(top); !fault.empty()) {
    refuse(top, fault);
    return files;
  }
  Strings withheld;
  walk(top, [&](const Node& node) {
    const std::string& path = node.path;
    const bool folder = node.kind == Kind::folder;
    if (!folder && choice.seen != nullptr) choice.seen->push_back(path);
    if (choice.exclude.cover(path)) return false;
    // A package may carry a kernel, but the project as a whole has only its own output.
    if (folder && top.path.empty() && is_built_variant(node.real)) return false;

    const auto made = choice.made.lower_bound(folder ? path + "/" : path);
    const bool is_made =
        made != choice.made.end() && (folder ? made->starts_with(path + "/") : *made == path);
    const bool eligible = is_eligible(path, folder);
    const bool wanted = eligible || (is_eligible(path, true) && choice.include.cover(path));
    const bool ships = (wanted && (is_made || node.standing <= choice.worst)) ||
                       includes(choice.include, top, node);
    const bool enters = folder && choice.include.may_cover_below(path);
    if (!ships && !enters && choice.include.cover(path)) {
      withheld.push_back(path);
      if (!folder && choice.seen != nullptr) choice.seen->pop_back();
    }
    if (eligible && node.is_link && node.links == Standing::tracked && choice.table != nullptr) {
      const std::string shown = display_path(root_ / path);
      if (!ships) {
        warn_once(fmt::format("{} is left out: it is a link to what git {}", shown,
                              node.standing == Standing::ignored ? "ignores" : "does not track"));
      } else if (node.standing == Standing::loose && !choice.include.cover(path)) {
        warn_once(fmt::format("{} ships, and is a link to {}, which no repository tracks", shown,
                              node.real));
      }
    }
    if (!ships && !enters) return false;
    if (const std::string fault = fault_of(node); !fault.empty()) {
      if (ships) refuse(node, fault);
      return false;
    }
    if (!folder) take(path, node, choice.include.spell(path));
    return folder;
  });
  if (!withheld.empty() && !choice.before_hook) {
    warn_once(fmt::format(
        "these ignored files are left out, unless `include` in {} gives their paths: {}",
        choice.table, some_of(withheld)));
  }
  return files;
}

SourceFiles SourceTree::match(const std::string& pattern, const Strings& unwanted) {
  if (is_file(root_ / pattern)) return {{pattern, file(pattern, true)}};
  const auto is_unwanted = [&](const std::string& path) {
    return std::ranges::any_of(unwanted, [&](auto& other) { return glob_covers(other, path); });
  };
  const Strings parts = split(pattern, "/");
  const Node& top = at(join({parts.begin(), std::ranges::find_if(parts, is_glob)}, "/"));
  SourceFiles files;
  ways_.clear();
  for (const std::string& path : left_out_below(top)) {
    if (!glob_matches(pattern, path) || is_unwanted(path)) continue;
    throw InputError(
        fmt::format("{} matches {}, which is left out of this sparse checkout", pattern, path),
        "run `git sparse-checkout disable`, or narrow the pattern");
  }
  if (top.kind != Kind::folder || !is_glob(pattern)) return files;
  walk(top, [&](const Node& node) {
    const std::string& path = node.path;
    const bool folder = node.kind == Kind::folder;
    const std::string_view name = last_name(path);
    const bool output = node.standing == Standing::ignored && contains(output_folders(), path);
    if (folder && !contains(parts, name) &&
        (name.starts_with('.') || output || is_built_variant(node.real))) {
      return false;
    }
    // A link that leads nowhere may stand for a folder. One that loops has nothing new.
    const bool may_be_folder = folder || (node.kind != Kind::file && !has(name, "."));
    if (node.loops || !((!folder && glob_matches(pattern, path)) ||
                        (may_be_folder && glob_may_match_below(pattern, path)))) {
      return false;
    }
    if (const std::string fault = fault_of(node); !fault.empty()) {
      if (node.standing == Standing::ignored || is_unwanted(path)) return false;
      throw InputError(
          fmt::format("{} leads to {}, which {}", pattern, display_path(root_ / path), fault),
          "mend or remove it, or narrow the pattern");
    }
    if (!folder) files.emplace(path, file_of(node, false));
    return folder;
  });
  return files;
}

std::string some_of(const Strings& paths) {
  constexpr size_t kShown = 10;
  if (paths.size() <= kShown) return join(paths, ", ");
  return fmt::format("{} and {} more", join({paths.begin(), paths.begin() + kShown}, ", "),
                     paths.size() - kShown);
}

Strings untracked_among(const SourceFiles& files) {
  Strings paths;
  for (const auto& [path, file] : files) {
    // A build writes the lock itself.
    if (file.standing == Standing::untracked && path != "kernmill.lock") paths.push_back(path);
  }
  return paths;
}

void warn_of_untracked(const SourceFiles& files) {
  if (const Strings paths = untracked_among(files); !paths.empty())
    warn_once("these untracked files are used: " + some_of(paths));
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

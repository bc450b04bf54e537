#include "dropin/git_copies.hpp"

#include <cstdlib>

#include "base/process.hpp"

namespace km {
namespace {

std::optional<std::string> git(const fs::path& checkout, const Strings& arguments) {
  Strings argv{"git", "-C", checkout};
  append(argv, arguments);
  return output_of(argv);
}

std::optional<Strings> changed_files(const fs::path& checkout) {
  const auto names = git(checkout, {"ls-files", "-z", "--modified"});
  return names ? std::optional(split(*names, std::string_view("\0", 1))) : std::nullopt;
}

void add_ignored(const fs::path& checkout, std::set<fs::path>& ignored) {
  const auto listed = [&](Strings arguments) {
    arguments.insert(arguments.begin(), {"ls-files", "-z"});
    return split(git(checkout, arguments).value_or(""), std::string_view("\0", 1));
  };
  for (std::string& name : listed({"--others", "--ignored", "--exclude-standard", "--directory"})) {
    if (name.ends_with('/')) name.pop_back();
    ignored.insert(checkout / name);
  }
  for (const std::string& row : listed({"--stage"})) {
    const fs::path path = checkout / row.substr(row.find('\t') + 1);
    // The mode of a submodule.
    if (row.starts_with("160000") && fs::exists(path / ".git")) add_ignored(path, ignored);
  }
}

// As in a worktree or a submodule. Through it, the build's git would change the user's repository.
void replace_git_file(const fs::path& original, const fs::path& copy) {
  fs::remove(copy / ".git");
  const auto common = git(original, {"rev-parse", "--path-format=absolute", "--git-common-dir"});
  const auto own = git(original, {"rev-parse", "--path-format=absolute", "--git-dir"});
  if (!common || !own) return;
  copy_folder(*common, copy / ".git", [&](const fs::path& path) {
    return path.parent_path() != *common ||
           !is_one_of(path.filename().native(), {"worktrees", "modules"});
  });
  for (const char* name : {"HEAD", "index"}) {
    if (const auto bytes = try_read_file(fs::path(*own) / name))
      write_file(copy / ".git" / name, *bytes);
  }
}

}  // namespace

void forget_named_repository() {
  // A hook of git's is run with these, which name the user's repository.
  for (const char* name : {"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE"})
    unsetenv(name);
}

bool is_tracked(const fs::path& file) {
  return !find_program("git").empty() &&
         git(file.parent_path(),
             {"--literal-pathspecs", "ls-files", "--error-unmatch", "--", file.filename()});
}

std::optional<Tracker> tracker_of(const fs::path& file) {
  const auto top =
      is_tracked(file) ? git(file.parent_path(), {"rev-parse", "--show-toplevel"}) : std::nullopt;
  if (!top) return std::nullopt;
  Tracker tracker{*top};
  if (tracker.top != file.parent_path()) add_ignored(tracker.top, tracker.ignored);
  return tracker;
}

Checkouts detach_checkouts(const Originals& originals, const fs::path& base) {
  Originals found;
  for (const auto& root : originals) {
    const auto note = [&](const fs::path& dir) {
      if (fs::is_symlink(dir) || dir.filename() == ".git") return false;
      if (fs::exists(dir / ".git")) found[dir] = root.second / dir.lexically_relative(root.first);
      return true;
    };
    if (note(root.first)) list_files(root.first, note);
  }
  Checkouts checkouts;
  if (find_program("git").empty()) return checkouts;
  for (const auto& [copy, original] : found) {
    if (is_file(copy / ".git")) replace_git_file(original, copy);
    if (!is_file(copy / ".git/config")) continue;
    for (const char* key : {"core.worktree", "core.bare"})
      git("/", {"config", "--file", copy / ".git/config", "--unset-all", key});
    if (const auto changed = changed_files(original))
      checkouts[copy.lexically_relative(base)] = *changed;
  }
  return checkouts;
}

void hide_own_changes(const Checkouts& checkouts, const fs::path& base) {
  constexpr size_t kAtOnce = 500;
  for (const auto& [checkout, of_user] : checkouts) {
    Strings names = changed_files(base / checkout).value_or(Strings());
    std::erase_if(names,
                  [&known = of_user](const std::string& name) { return contains(known, name); });
    while (!names.empty()) {
      Strings arguments{"update-index", "--assume-unchanged", "--"};
      for (; !names.empty() && arguments.size() < kAtOnce; names.pop_back())
        arguments.push_back(names.back());
      git(base / checkout, arguments);
    }
  }
}

}  // namespace km

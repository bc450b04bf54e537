#include "project/git_view.hpp"

#include "base/process.hpp"
#include "project/checkout.hpp"

namespace km {
namespace {

bool in_index(const std::set<std::string>& index, const std::string& path, bool is_folder) {
  if (index.contains(path)) return true;
  const auto next = is_folder ? index.lower_bound(path + "/") : index.end();
  return next != index.end() && next->starts_with(path + "/");
}

}  // namespace

const Strings& output_folders() {
  static const Strings names{"build", "dist", "result", "wheelhouse"};
  return names;
}

GitView::GitView(const fs::path& root)
    : root_(root == "/" ? "" : root.native()),
      top_(repository_around(root).value_or(root)),
      sdist_(is_sdist(root) && !is_repository(root)) {
  checkout_ = tracks_project(folder(root_));
}

Standing GitView::of(const std::string& path, bool is_folder) {
  if (is_folder && starts_afresh(path)) return Standing::tracked;
  const Folder& around = folder_of(path);
  if (around.index && in_index(*around.index, path, is_folder)) return around.floor;
  if (ignores(path, is_folder)) return Standing::ignored;
  return std::max(around.floor, around.index && checkout_ ? Standing::untracked : Standing::loose);
}

bool GitView::ignores(const std::string& path, bool is_folder) {
  const Folder& around = folder_of(path);
  // A link may lead into .git, whose config can hold a token.
  return around.ignored || path.ends_with("/.git") ||
         (around.rules && around.rules->match(path, is_folder));
}

bool GitView::is_submodule(const std::string& path) {
  const Folder& around = folder_of(path);
  return around.index && around.index->contains(path);
}

Strings GitView::left_out_below(const std::string& path) {
  folder(path);
  return {left_out_.lower_bound(path + '/'), left_out_.lower_bound(path + char{'/' + 1})};
}

const GitView::Folder& GitView::folder_of(const std::string& path) {
  return folder(path.substr(0, path.rfind('/')));
}

const GitView::Folder& GitView::folder(const std::string& path) {
  if (const auto known = folders_.find(path); known != folders_.end()) return known->second;
  const bool repository = is_repository(path + "/");
  Folder own = starts_afresh(path) ? Folder{} : inherited(path, repository);
  if (repository) open_repository(own, path);
  add_rules(own, path, path + "/.gitignore");
  // In an sdist, whatever lies there was chosen for it.
  if (path == root_ && !sdist_) {
    const std::string text = fmt::format("/{}/", join(output_folders(), "/\n/"));
    own.rules = std::make_shared<IgnoreRules>(text, path, false, own.rules);
  }
  return folders_[path] = std::move(own);
}

// Only within the project's own repository is another one a part of what surrounds it.
bool GitView::starts_afresh(const std::string& path) const {
  return path.empty() || (sdist_ && path == root_) ||
         ((lies_in(root_, path) || !lies_in(path, top_)) && is_repository(path));
}

GitView::Folder GitView::inherited(const std::string& path, bool is_repository) {
  Folder own = folder_of(path);
  own.ignored = ignores(path, true);
  if (is_repository) own.floor = of(path, true);
  if (!lies_in(root_, path) || tracks_project(own)) return own;
  // Rules that ignore the whole project, as a virtual environment's do, are not about its files.
  const auto hidden = [&](const char* name) {
    const std::string file = path + name;
    return !is_file(file) || (own.rules && own.rules->match(file, false));
  };
  const bool disowned = path == root_ && hidden("/build.toml") && hidden("/pyproject.toml");
  return own.ignored || disowned ? Folder{} : own;
}

bool GitView::tracks_project(const Folder& folder) const {
  return folder.index && (folder.index->contains(root_ + "/build.toml") ||
                          folder.index->contains(root_ + "/pyproject.toml"));
}

void GitView::add_rules(Folder& folder, const std::string& path, const fs::path& file) const {
  if (!is_file(file)) return;
  // To pass over one of the project's own would let out what it hides.
  const std::string text = lies_in(file, top_) ? read_text(file) : read_text_if_any(file);
  folder.rules = std::make_shared<IgnoreRules>(text, path, folder.fold_case, folder.rules);
}

// One that git cannot read tracks nothing, and its patterns still count.
void GitView::open_repository(Folder& folder, const std::string& path) {
  const fs::path dir = path + "/";
  auto index = std::make_shared<std::set<std::string>>();
  for (const std::string& record : git_records(dir, {"ls-files", "-z", "-t"})) {
    const std::string& file = *index->insert(index->end(), dir.native() + record.substr(2));
    if (record[0] == 'S' && !fs::exists(fs::symlink_status(file))) left_out_.insert(file);
  }
  folder.index = std::move(index);

  const std::string config = get_env("XDG_CONFIG_HOME");
  fs::path personal = (config.empty() ? get_env("HOME") + "/.config" : config) + "/git/ignore";
  for (const std::string& record : git_records(
           dir, {"config", "-z", "--path", "--get-regexp", "^core.(excludesfile|ignorecase)$"})) {
    const std::string value = record.substr(record.find('\n') + 1);
    if (record.starts_with("core.excludesfile")) {
      personal = dir / value;
    } else {
      folder.fold_case = is_one_of(lower(value), {"true", "yes", "on", "1"});
    }
  }
  add_rules(folder, path, personal);
  const fs::path common =
      is_dir(dir / ".git") ? ".git" : git(dir, {"rev-parse", "--git-common-dir"}).value_or(".git");
  add_rules(folder, path, dir / common / "info/exclude");
}

}  // namespace km

#include "pipeline/project_view.hpp"

#include <chrono>

#include "base/glob.hpp"
#include "base/locks.hpp"
#include "engine/step_cache.hpp"
#include "pipeline/settings.hpp"
#include "project/compiler_inputs.hpp"

namespace km {
namespace {

fs::path views_dir() { return cache_dir() / kCacheLayout / "views"; }

std::set<std::string> names_in(const fs::path& dir) {
  std::set<std::string> names;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(dir, absent))
    names.insert(entry.path().filename());
  return names;
}

fs::file_type own_type(const fs::path& path) { return fs::symlink_status(path).type(); }

void place_generated(const fs::path& path, const std::string& text) {
  if (own_type(path) == fs::file_type::regular && try_read_file(path) == text) return;
  fs::remove_all(path);
  write_file(path, text);
  // An edit here would be lost.
  using enum fs::perms;
  fs::permissions(path, owner_write | group_write | others_write, fs::perm_options::remove);
}

void place_link(const fs::path& path, const fs::path& target) {
  if (fs::is_symlink(path) && fs::read_symlink(path) == target) return;
  fs::remove_all(path);
  fs::create_symlink(target, path);
}

}  // namespace

ProjectViews::ProjectViews(const Project& project) : project_(project), top_(project.root) {
  SourceTree tree(project.root);
  CompilerInputs inputs = compiler_inputs(project, tree);
  inputs.files.merge(inputs.possible);
  Strings folders = inputs.folders;
  for (const auto& [path, file] : inputs.files) folders.push_back(fs::path(path).parent_path());
  drop_repeats(folders);
  folders.emplace_back();
  for (const std::string& folder : folders) {
    fs::path path = (project.root / folder / "x").lexically_normal().parent_path();
    while (!lies_in(path, top_)) top_ = top_.parent_path();
    while (folders_.insert(path).second) path = path.parent_path();
  }
}

void ProjectViews::mirror(const fs::path& from, const fs::path& to,
                          const GeneratedFiles& files) const {
  if (own_type(to) != fs::file_type::directory) fs::remove(to);
  make_dirs(to);
  const auto path_of = [&](const std::string& name) {
    return (from / name).lexically_relative(project_.root).native();
  };
  std::set<std::string> names = names_in(from);
  if (lies_in(from, project_.root)) {
    std::erase_if(names, [&](auto& name) { return project_.generators.make(path_of(name)); });
    const std::string prefix = from == project_.root ? "" : path_of("");
    for (auto file = files.lower_bound(prefix);
         file != files.end() && file->first.starts_with(prefix); ++file) {
      const std::string rest = file->first.substr(prefix.size());
      names.insert(rest.substr(0, rest.find('/')));
    }
  }
  for (const std::string& name : names_in(to)) {
    if (!names.contains(name)) fs::remove_all(to / name);
  }
  for (const std::string& name : names) {
    const fs::path own = from / name;
    const std::string path = path_of(name);
    const auto below = files.lower_bound(path + "/");
    const bool may_hide = stays_inside(path) && name[0] != '.' && is_dir(own) &&
                          project_.generators.reach(path) && !is_tool_folder(own) &&
                          !leads_back(own);
    if (const auto file = files.find(path); file != files.end()) {
      place_generated(to / name, file->second);
    } else if ((below != files.end() && below->first.starts_with(path + "/")) || may_hide ||
               (folders_.contains(own) && own_type(own) == fs::file_type::directory)) {
      mirror(own, to / name, files);
    } else {
      place_link(to / name, own);
    }
  }
}

fs::path ProjectViews::update(const std::string& key, const GeneratedFiles& files) const {
  const fs::path dir =
      canonical_folder(views_dir()) / sha256_parts({project_.root, top_, key}).substr(0, 16);
  make_dirs(dir);
  const FolderLock lock(dir);
  touch(dir);
  mirror(top_, dir / "view", files);
  return top_ == project_.root ? dir / "view"
                               : dir / "view" / project_.root.lexically_relative(top_);
}

void sweep_views(bool all) {
  const auto stale = fs::file_time_type::clock::now() - std::chrono::days(14);
  for (const std::string& name : names_in(views_dir())) {
    std::error_code gone;  // another process may be at it too
    const fs::path dir = views_dir() / name;
    if (all || fs::last_write_time(dir, gone) < stale) fs::remove_all(dir, gone);
  }
}

}  // namespace km

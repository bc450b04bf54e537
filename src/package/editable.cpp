#include "package/editable.hpp"

#include "base/error.hpp"
#include "project/checkout.hpp"
#include "project/package_files.hpp"

namespace km {
namespace {

// Relative to the root; empty for a path in none of the packages.
std::string place_in_tree(const Strings& roots, const std::string& path) {
  for (const fs::path root : roots) {
    if (path == root.filename() || path.starts_with(root.filename().native() + "/")) {
      return root.parent_path() / path;
    }
  }
  return "";
}

bool is_in_place(const WheelEntry& entry, const fs::path& place) {
  std::error_code ignored;
  return entry.source.empty() ? try_read_file(place) == entry.text
                              : fs::equivalent(entry.source, place, ignored);
}

// By renaming, since a running process may have the old library mapped.
void copy_to(const WheelEntry& entry, const fs::path& place) {
  AtomicFile file(place);
  if (entry.source.empty()) {
    file.write(entry.text);
  } else if (!stream_file(entry.source, [&](std::string_view piece) { file.write(piece); })) {
    throw_errno("read", entry.source);
  }
  file.commit();
  using enum fs::perms;
  if (entry.executable) {
    fs::permissions(place, owner_exec | group_exec | others_exec, fs::perm_options::add);
  }
}

// So that edits to the file show at once.
void link_to(const fs::path& source, const fs::path& place) {
  make_dirs(place.parent_path());
  if (fs::is_symlink(place)) fs::remove(place);
  if (fs::exists(place)) {
    throw InputError(
        fmt::format("{} is in the way of a link to {}", display_path(place), display_path(source)),
        "remove it, or its entry in [tool.kernmill.package.files]");
  }
  fs::create_symlink(source.lexically_relative(place.parent_path()), place);
}

}  // namespace

std::vector<WheelEntry> make_editable(const Distribution& distribution,
                                      std::vector<WheelEntry> built) {
  const fs::path& root = distribution.root;
  const Strings roots = package_roots(distribution);
  const Strings tracked = is_checkout(root) ? git_files(root, {}) : Strings{};
  const std::string version_file = version_file_path(distribution).value_or("");
  std::vector<WheelEntry> kept;
  std::map<fs::path, WheelEntry> copies;
  Strings names;
  for (WheelEntry& entry : built) {
    names.push_back(entry.name);
    const std::string place = place_in_tree(roots, entry.name);
    if (place.empty()) {
      kept.push_back(std::move(entry));
    } else if (!is_in_place(entry, root / place)) {
      if (contains(tracked, place) && entry.name != version_file) {
        throw InputError(fmt::format("an editable install would overwrite {}, which git tracks",
                                     display_path(root / place)),
                         "remove it from the repository, since the build makes it");
      }
      copies.emplace(root / place, std::move(entry));
    }
  }
  for (const PackageFile& file : package_files(distribution)) {
    if (contains(names, file.path)) continue;
    const std::string place = place_in_tree(roots, file.path);
    const WheelEntry entry{.name = file.path, .source = file.source, .executable = file.executable};
    if (place.empty()) {
      kept.push_back(entry);
    } else if (!is_in_place(entry, root / place)) {
      link_to(file.source, root / place);
    }
  }
  for (const auto& [place, entry] : copies) copy_to(entry, place);

  Strings folders;
  for (const std::string& package : roots) append_new(folders, {(root / package).parent_path()});
  kept.push_back({.name = fmt::format("_{}_editable.pth", distribution.module()),
                  .text = join(folders, "\n") + "\n"});
  return kept;
}

}  // namespace km

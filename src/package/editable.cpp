// The wheel itself holds only a .pth file that names the source folders. What the build made is
// copied into the tree, and files that the manifest places elsewhere become links, so that edits to
// them show at once.
//
// Every place is checked before the first is written. They are then listed with their digests,
// before they are made: by that list a later build knows what it may replace, and a release what to
// leave out.
#include "package/editable.hpp"

#include "base/error.hpp"
#include "base/hash.hpp"
#include "project/package_files.hpp"
#include "project/placed_files.hpp"

namespace km {
namespace {

// By renaming, since a running process may have the old library mapped.
void copy_to(const WheelEntry& entry, const fs::path& place) {
  AtomicFile::sweep(place.parent_path());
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

// An installer acts on these itself, so they stay in the wheel.
bool is_for_installer(const std::string& name) {
  const std::string top = name.substr(0, name.find('/'));
  return top.ends_with(top == name ? ".pth" : ".data");
}

class Placer {
 public:
  explicit Placer(const Distribution& distribution)
      : distribution_(distribution),
        root_(distribution.root),
        roots_(package_roots(distribution)),
        // Beside the packages, where the search paths of libraries lead.
        top_(roots_.empty() ? fs::path(kEditableFolder) / "site"
                            : fs::path(roots_[0]).parent_path()),
        tree_(root_),
        placed_(placed_files(root_)) {}

  void add_copy(WheelEntry entry) {
    const std::string place = place_of(entry.name);
    const std::string digest =
        entry.source.empty() ? sha256(entry.text) : sha256_file(entry.source);
    // It may be a source that the hook has rewritten in both places.
    if (!is_binary(entry.source) && sha256_file(root_ / place) == digest) return;
    claim_copy(entry, place);
    listed_.push_back({place, digest});
    copies_.emplace(root_ / place, std::move(entry));
  }

  // So that edits to the file show at once.
  void add_link(const PackageFile& file) {
    const std::string place = place_of(file.path);
    const fs::path path = root_ / place;
    if (place == file.origin) return;
    const fs::path target = file.source.lexically_relative(canonical_folder(path.parent_path()));
    std::error_code ignored;
    if (!placed_.contains(place) && fs::read_symlink(path, ignored) != target) {
      if (fs::equivalent(path, file.source, ignored)) return;
      if (fs::exists(fs::symlink_status(path))) {
        throw InputError(fmt::format("{} is in the way of a link to {}", display_path(path),
                                     display_path(file.source)),
                         "remove it, or its entry in [tool.kernmill.package.files]");
      }
    }
    listed_.push_back({place, sha256(target.native())});
    links_.emplace(path, target);
  }

  // Returns the folders that Python must search.
  Strings place() const {
    list_placements(root_, listed_);
    for (const auto& [path, target] : links_) {
      make_dirs(path.parent_path());
      fs::remove(path);
      fs::create_symlink(target, path);
    }
    for (const auto& [path, entry] : copies_) copy_to(entry, path);
    Strings folders{(root_ / top_ / "x").parent_path()};
    for (const std::string& package : roots_)
      append_new(folders, {(root_ / package).parent_path()});
    return folders;
  }

 private:
  std::string place_of(const std::string& name) const {
    const std::string place = place_in_packages(roots_, name);
    return place.empty() ? (top_ / name).string() : place;
  }

  void claim_copy(const WheelEntry& entry, const std::string& place) {
    const fs::path path = root_ / place;
    if (!fs::exists(fs::symlink_status(path)) || entry.name == version_file_path(distribution_))
      return;
    if (tree_.standing(place) == Standing::tracked) {
      throw InputError(fmt::format("an editable install would overwrite {}, which git tracks",
                                   display_path(path)),
                       "remove it from the repository, since the build makes it");
    }
    // Other builders leave these, and every build makes them anew.
    const bool output =
        (is_binary(entry.source) && is_binary(path)) ||
        (distribution_.kernel && place == distribution_.kernel->package + "/_ops.py");
    if (placed_.contains(place) || output) return;
    throw InputError(fmt::format("an editable install would overwrite {}, which it did not make",
                                 display_path(path)),
                     "move it away, or have the build write another file");
  }

  const Distribution& distribution_;
  const fs::path& root_;
  const Strings roots_;
  const fs::path top_;
  SourceTree tree_;
  const std::set<std::string> placed_;
  std::vector<Placement> listed_;
  std::map<fs::path, WheelEntry> copies_;
  std::map<fs::path, fs::path> links_;
};

}  // namespace

std::vector<WheelEntry> make_editable(const Distribution& distribution,
                                      std::vector<WheelEntry> built) {
  Placer placer(distribution);
  std::vector<WheelEntry> kept;
  std::set<std::string> names;
  for (WheelEntry& entry : built) {
    names.insert(entry.name);
    if (is_for_installer(entry.name)) {
      kept.push_back(std::move(entry));
    } else {
      placer.add_copy(std::move(entry));
    }
  }
  for (const PackageFile& file : package_files(distribution, {.before_hook = true})) {
    if (names.contains(file.path)) continue;
    if (is_for_installer(file.path)) {
      kept.push_back({.name = file.path, .source = file.source, .executable = file.executable});
    } else {
      placer.add_link(file);
    }
  }
  kept.push_back({.name = fmt::format("_{}_editable.pth", distribution.module()),
                  .text = join(placer.place(), "\n") + "\n"});
  return kept;
}

bool is_editable_member(std::string_view name) {
  return !has(name, "/") && name.ends_with(".pth") &&
         (name.ends_with("_editable.pth") ||
          starts_with_any(name, {"__editable__", "_editable_impl_"}));
}

}  // namespace km

#include "dropin/folder_copy.hpp"

#include <unistd.h>

#include <set>

#include "base/console.hpp"
#include "base/process.hpp"

namespace km {
namespace {

// Sources stay below these. A link to more leads to data.
constexpr uint64_t kMostLinkedBytes = uint64_t{1} << 30;
constexpr size_t kMostLinkedFiles = 100'000;

using LinkCopier = std::function<void(const fs::path& link, const fs::path& copy)>;

bool holds_git_objects(const fs::path& dir) {
  return dir.filename() == "objects" && is_file(dir.parent_path() / "HEAD") &&
         is_dir(dir.parent_path() / "refs");
}

// What is there already stays.
void copy_entry(const fs::directory_entry& entry, const fs::path& copy, const PathFilter& is_wanted,
                const LinkCopier& copy_link) {
  throw_if_interrupted();
  const fs::path& path = entry.path();
  if (const auto there = fs::symlink_status(copy); fs::exists(there) && !fs::is_directory(there))
    return;
  if (entry.is_symlink()) {
    copy_link(path, copy);
  } else if (holds_git_objects(path)) {
    // Versions are read from the history, which is too large to copy.
    write_file(copy / "info/alternates", path.native() + "\n");
  } else if (entry.is_directory()) {
    make_dirs(copy);
    for (const fs::directory_entry& inner : fs::directory_iterator(path)) {
      if (!is_wanted || is_wanted(inner.path()))
        copy_entry(inner, copy / inner.path().filename(), is_wanted, copy_link);
    }
  } else if (entry.is_regular_file()) {
    fs::copy_file(path, copy);
    fs::permissions(copy, fs::perms::owner_write, fs::perm_options::add);
    fs::last_write_time(copy, entry.last_write_time());
  }
}

// Outside `from`, each copy lies at its original's whole path in the folder for them.
class LinkedCopy {
 public:
  LinkedCopy(fs::path from, fs::path to, const PathFilter& is_wanted)
      : from_(std::move(from)),
        to_(std::move(to)),
        is_wanted_([this, &is_wanted](const fs::path& path) {
          return path != from_ && is_wanted(path);
        }) {}

  Originals copy() {
    const auto link = [this](const fs::path& one, const fs::path& copy) { copy_link(one, copy); };
    copy_entry(fs::directory_entry(from_), to_, is_wanted_, link);
    for (size_t i = 0; i < targets_.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows
      const fs::path target = targets_[i];
      if (is_dir(target.parent_path())) make_dirs(place_of(target).parent_path());
      if (fs::exists(target))
        copy_entry(fs::directory_entry(target), place_of(target), is_wanted_, link);
    }
    Originals originals{{to_, from_}};
    if (targets_.empty()) return originals;
    const fs::path way_back = linked_beside(to_) / from_.relative_path();
    make_dirs(way_back.parent_path());
    fs::create_symlink(to_.lexically_relative(way_back.parent_path()), way_back);
    for (const fs::path& target : targets_) originals[place_of(target)] = target;
    return originals;
  }

 private:
  fs::path place_of(const fs::path& path) const {
    return lies_in(path, from_) ? to_ / path.lexically_relative(from_)
                                : linked_beside(to_) / path.relative_path();
  }

  bool is_copied(const fs::path& path) const {
    return lies_in(path, from_) ||
           std::ranges::any_of(targets_, [&](const fs::path& one) { return lies_in(path, one); });
  }

  // Its text then means the same in the copy, and git would see a change in any other.
  bool leads_to_its_own(const fs::path& link) const {
    const fs::path text = fs::read_symlink(link);
    const auto down = std::ranges::find_if(text, [](auto& name) { return name != ".."; });
    return lies_in(link, from_) && text.is_relative() &&
           std::find(down, text.end(), "..") == text.end() &&
           stays_inside(link.parent_path().lexically_relative(from_) / text);
  }

  void copy_link(const fs::path& link, const fs::path& copy) {
    if (leads_to_its_own(link)) return fs::copy_symlink(link, copy);
    std::error_code looping;
    const fs::path target =
        fs::weakly_canonical(link.parent_path() / fs::read_symlink(link), looping);
    if (looping) return;
    // Such as /dev/null.
    if (fs::is_other(target)) return fs::create_symlink(target, copy);
    if (!is_copied(target)) {
      if (const std::string reason = reason_not_to_copy(target, is_wanted_); !reason.empty()) {
        return console::warning(fmt::format(
            "the build does not see the link {}, since {} {}; if it needs a part, link to that",
            display_path(link), target.native(), reason));
      }
      targets_.push_back(target);
    }
    fs::create_symlink(place_of(target).lexically_relative(copy.parent_path()), copy);
  }

  fs::path from_;
  fs::path to_;
  PathFilter is_wanted_;
  std::vector<fs::path> targets_;
};

}  // namespace

std::string reason_not_to_copy(const fs::path& target, const PathFilter& is_wanted) try {
  uint64_t bytes = is_file(target) ? fs::file_size(target) : 0;
  size_t files = 0;
  if (fs::exists(target) && access(target.c_str(), R_OK) != 0) return "cannot be read";
  fs::recursive_directory_iterator entry;
  if (is_dir(target)) entry = fs::recursive_directory_iterator(target);
  for (; entry != fs::end(entry) && bytes <= kMostLinkedBytes; ++entry) {
    if (++files > kMostLinkedFiles) return fmt::format("has over {} files", kMostLinkedFiles);
    if (entry->is_symlink() || !is_wanted(entry->path()) || holds_git_objects(entry->path())) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file()) {
      if (access(entry->path().c_str(), R_OK) != 0) return "cannot all be read";
      bytes += entry->file_size();
    }
  }
  return bytes > kMostLinkedBytes ? "has over " + format_size(kMostLinkedBytes) : "";
} catch (const fs::filesystem_error&) {
  return "cannot all be read";
}

Originals copy_with_linked(const fs::path& from, const fs::path& to, const PathFilter& is_wanted) {
  return LinkedCopy(from, to, is_wanted).copy();
}

fs::path linked_beside(const fs::path& copy) { return copy.parent_path() / ".linked"; }

void copy_folder(const fs::path& from, const fs::path& to, const PathFilter& is_wanted) {
  copy_entry(fs::directory_entry(from), to, is_wanted,
             [](const fs::path& link, const fs::path& copy) { fs::copy_symlink(link, copy); });
}

Strings files_in_reach(const fs::path& root) {
  Strings files;
  std::set<fs::path> seen;
  // In order, so that a folder has the same name on every machine.
  std::set<fs::path> pending{root};
  const auto enter = [&](const fs::path& dir) {
    if (dir.filename() == ".git") return false;
    if (fs::is_symlink(dir)) pending.insert(dir);
    return !fs::is_symlink(dir) && seen.insert(fs::canonical(dir)).second;
  };
  while (!pending.empty()) {
    const fs::path dir = pending.extract(pending.begin()).value();
    if (!seen.insert(fs::canonical(dir)).second) continue;
    for (const std::string& name : list_files(dir, enter))
      files.push_back((dir / name).lexically_relative(root));
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace km

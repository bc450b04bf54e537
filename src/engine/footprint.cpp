#include "engine/footprint.hpp"

#include <sys/stat.h>

namespace km {
namespace {

bool changed_since(const std::string& path, const timespec& time) {
  const auto newer = [&](auto* query) {
    struct stat info{};
    return query(path.c_str(), &info) == 0 &&
           std::pair(info.st_ctim.tv_sec, info.st_ctim.tv_nsec) >=
               std::pair(time.tv_sec, time.tv_nsec);
  };
  return newer(&stat) || newer(&lstat);
}

std::string seal_of(const Step& step, const std::string& path) {
  const Mount* mount = step.paths.mount_of(path);
  return mount != nullptr ? mount->seal : "";
}

std::string in_dir(const std::string& dir, std::string_view name) {
  return (dir.ends_with('/') ? std::string(dir) : dir + '/').append(name);
}

// Empty if there is nothing.
std::string kind_digest(const std::string& path) {
  struct stat own{};
  struct stat linked{};
  if (lstat(path.c_str(), &own) != 0) return {};
  std::error_code dangles;
  return sha256_parts({std::to_string(own.st_mode),
                       std::to_string(stat(path.c_str(), &linked) == 0 ? linked.st_mode : 0),
                       S_ISLNK(own.st_mode) ? fs::read_symlink(path, dangles).native() : "",
                       S_ISLNK(own.st_mode) ? fs::canonical(path, dangles).native() : ""});
}

// The files, and the folders whose stamp shows that a file was deleted or a folder swapped.
// Folders far above an absolute path change all the time, and are left out.
std::set<std::string> paths_to_watch(const Step& step, const Footprint& footprint) {
  std::set<std::string> paths;
  const auto add = [&](fs::path path) {
    while (paths.insert(path).second && path.is_relative() &&
           path.parent_path().has_parent_path()) {
      path = path.parent_path();
    }
  };
  for (const auto& [path, digest] : footprint.files) {
    if (path.ends_with('/')) continue;
    add(path);
    if (digest.empty()) add(fs::path(path).parent_path());
  }
  for (const std::string& dir : footprint.dirs) {
    if (seal_of(step, dir).empty()) add(dir);
  }
  return paths;
}

// Stands for the listing of a folder so large that each step's reading it would make a build
// quadratic. No file has this name.
constexpr const char* kUnlisted = "/";

// In lower case, since some file systems ignore it. Empty if there is no such folder.
std::unordered_set<std::string> list_folder(const std::string& dir) {
  constexpr size_t kMostListed = 256;
  std::unordered_set<std::string> names;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(dir, error)) {
    if (names.size() == kMostListed) return {kUnlisted};
    names.insert(lower(entry.path().filename().native()));
  }
  // A compiler can enter a folder that it may not list.
  if (error == std::errc::permission_denied) return {kUnlisted};
  if (!error) names.insert({"", ".", ".."});
  return names;
}

void note_unused_seals(const Step& step, Footprint& footprint) {
  for (const Mount& mount : step.paths.mounts) {
    if (!mount.seal.empty() && !footprint.used_seals.contains(mount.name)) {
      footprint.unused_seals[mount.name] = mount.seal;
    }
  }
}

}  // namespace

const std::string& FootprintChecker::digest_of(const std::string& path) {
  const auto [seen, fresh] = seen_digests_.try_emplace(path);
  if (fresh)
    seen->second =
        path.ends_with('/') ? kind_digest(path.substr(0, path.size() - 1)) : digests_.of(path);
  return seen->second;
}

std::string FootprintChecker::put_names(const Strings& names, const fs::path& scratch) const {
  write_file(scratch / ".names", join(names, "\n"));
  return blobs_.put(scratch / ".names");
}

void FootprintChecker::forget_names() {
  names_.clear();
  present_.clear();
}

const Strings* FootprintChecker::load_names(const std::string& blob) {
  if (!names_.contains(blob)) {
    const auto text = blobs_.read(blob);
    if (!text) return nullptr;
    names_[blob] = split(*text, "\n");
  }
  return &names_[blob];
}

bool FootprintChecker::exists(const std::string& path) {
  if (const auto read = seen_digests_.find(path);
      read != seen_digests_.end() && !read->second.empty())
    return true;
  const auto [seen, unseen] = seen_files_.try_emplace(path);
  if (unseen) seen->second = is_file(path);
  return seen->second;
}

const Strings& FootprintChecker::present(const std::string& dir, const std::string& blob,
                                         const Strings& names) {
  const auto [found, fresh] = present_.try_emplace(blob + dir);
  if (!fresh) return found->second;
  const auto [listing, unread] = listings_.try_emplace(dir);
  if (unread) listing->second = list_folder(dir);
  if (listing->second.empty()) return found->second;
  const bool listed = !listing->second.contains(kUnlisted);
  // Names are sorted, and thousands lie in one folder, which most include folders lack.
  std::string_view folder;
  bool may_exist = true;
  for (const std::string_view name : names) {
    if (const auto own = name.substr(0, name.rfind('/') + 1); own.empty() || own != folder) {
      folder = own;
      may_exist = (!listed || listing->second.contains(lower(name.substr(0, name.find('/'))))) &&
                  (folder.empty() || is_dir(in_dir(dir, folder)));
    }
    if (may_exist && exists(in_dir(dir, name))) found->second.emplace_back(name);
  }
  return found->second;
}

std::optional<Footprint> FootprintChecker::capture(const Step& step, const Reads& reads,
                                                   const fs::path& dir, const timespec& started) {
  Footprint footprint;
  const auto note = [&](const std::string& path) {
    if (const std::string seal = seal_of(step, path); !seal.empty()) {
      footprint.used_seals[step.paths.mount_of(path)->name] = seal;
    } else if (const std::string real = step.paths.to_real(path); !real.empty()) {
      footprint.files[path] = digest_of(real);
    }
  };
  for (const std::string& path : reads.files) note(path);

  if (!reads.dirs.empty()) {
    const std::set<std::string> sorted(reads.names.begin(), reads.names.end());
    const Strings names(sorted.begin(), sorted.end());
    footprint.names = put_names(names, dir);
    for (const std::string& searched : reads.dirs) {
      const Mount* mount = step.paths.mount_of(searched);
      const std::string real = step.paths.to_real(searched);
      if (real.empty() || (mount != nullptr && footprint.used_seals.contains(mount->name)))
        continue;
      footprint.dirs.push_back(searched);
      for (const auto& name : present(real, footprint.names, names)) note(in_dir(searched, name));
    }
  }
  note_unused_seals(step, footprint);
  // Checked after hashing, so that the digests are of what the tool saw.
  for (const std::string& path : paths_to_watch(step, footprint)) {
    if (changed_since(step.paths.to_real(path), started)) return std::nullopt;
  }
  return footprint;
}

std::string FootprintChecker::difference(const Step& step, const Footprint& footprint) {
  for (const auto& [name, seal] : footprint.used_seals) {
    if (seal_of(step, name) != seal) return fmt::format("{} {}/", kOtherMount, name);
  }
  for (const auto& [path, digest] : footprint.files) {
    const std::string& now = digest_of(step.paths.to_real(path));
    if (now == digest) continue;
    return path + (digest.empty() ? " is new" : now.empty() ? " is gone" : " changed");
  }
  for (const std::string& dir : footprint.dirs) {
    if (const Mount* mount = step.paths.mount_of(dir); mount != nullptr && !mount->seal.empty()) {
      const auto unused = footprint.unused_seals.find(mount->name);
      if (footprint.used_seals.contains(mount->name) ||
          (unused != footprint.unused_seals.end() && unused->second == mount->seal)) {
        continue;
      }
    }
    const Strings* names = load_names(footprint.names);
    if (names == nullptr) return "its record was evicted or damaged";
    for (const std::string& name : present(step.paths.to_real(dir), footprint.names, *names)) {
      if (!footprint.files.contains(in_dir(dir, name))) return in_dir(dir, name) + " is new";
    }
  }
  return {};
}

void FootprintUnion::add(const Footprint& part) {
  sound_ = sound_ && checker_.difference(like_, part).empty();
  if (!sound_) return;
  for (const auto& [path, digest] : part.files) files_.insert(&*checker_.paths_.insert(path).first);
  used_seals_.insert(part.used_seals.begin(), part.used_seals.end());
  dirs_.insert(part.dirs.begin(), part.dirs.end());
  if (!part.dirs.empty()) name_blobs_.insert(part.names);
}

std::optional<Footprint> FootprintUnion::finish(const fs::path& scratch) {
  if (!sound_) return std::nullopt;
  Footprint all{.used_seals = used_seals_};
  note_unused_seals(like_, all);
  const auto note = [&](const std::string& path) {
    all.files[path] = checker_.digest_of(like_.paths.to_real(path));
  };
  for (const std::string* path : files_) note(*path);
  if (dirs_.empty()) return all;

  std::unordered_set<std::string> distinct;
  for (const std::string& blob : name_blobs_) {
    const auto text = checker_.blobs_.read(blob);
    if (!text) return std::nullopt;
    for (std::string& name : split(*text, "\n")) distinct.insert(std::move(name));
  }
  Strings names(distinct.begin(), distinct.end());
  std::ranges::sort(names);
  all.names = name_blobs_.size() == 1 ? *name_blobs_.begin() : checker_.put_names(names, scratch);
  all.dirs = {dirs_.begin(), dirs_.end()};
  for (const std::string& dir : dirs_) {
    if (!seal_of(like_, dir).empty()) continue;
    for (const auto& name : checker_.present(like_.paths.to_real(dir), all.names, names))
      note(in_dir(dir, name));
  }
  return all;
}

}  // namespace km

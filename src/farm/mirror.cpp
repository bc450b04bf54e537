#include "farm/mirror.hpp"

#include <sys/stat.h>

#include "preload/guest.hpp"
#include "preload/notes.hpp"

namespace km::farm {
namespace {

// Real paths have no links and no final slash, so `/` is empty.
class Mirror {
 public:
  explicit Mirror(const PathMap& mounts) : mounts_(mounts) {}

  void follow(const std::string& path) {
    if (path.starts_with('/')) {
      if (!is_of_the_system(path.c_str())) walk("", path);
    } else if (const Mount* mount = mounts_.mount_of(path); mount != nullptr && !mount->hidden) {
      const auto [top, fresh] = tops_.try_emplace(mount->name);
      if (fresh) top->second = canonical_folder(mount->dir);
      walk(top->second, std::string_view(path).substr(path.find(mount->name) + mount->name.size()));
    }
  }

  void copy_to(InputTree& tree, FileDigests& digests) {
    for (const auto& [name, top] : tops_) {
      if (!visited_.contains(top)) own_folders_.try_emplace(top, name);
    }
    for (const auto& [name, top] : tops_) {
      tree.add_folder(place(top));
      if (place(top) != name) tree.add_link(name, place(top));
    }
    for (const auto& [real, entry] : visited_) {
      const std::string path = place(real);
      if (S_ISDIR(entry.mode)) tree.add_folder(path);
      if (S_ISLNK(entry.mode)) tree.add_link(path, target_from(path, entry.target));
      if (S_ISREG(entry.mode))
        tree.add_file(path, file_blob(real, digests), (entry.mode & S_IXUSR) != 0);
    }
  }

 private:
  struct Entry {
    mode_t mode = 0;  // zero if it is missing
    std::string target;
  };

  const Entry& visit(const std::string& real) {
    const auto [entry, fresh] = visited_.try_emplace(real);
    struct stat info{};
    if (fresh && lstat(real.c_str(), &info) == 0) {
      entry->second = {info.st_mode, S_ISLNK(info.st_mode) ? fs::read_symlink(real) : ""};
    }
    return entry->second;
  }

  // Returns the real path that it ends at.
  std::string walk(std::string at, std::string_view path, int links = 0) {
    constexpr int kMostLinks = 40;
    if (links > kMostLinks) throw Error(fmt::format("the links at {} loop", at));
    for (const std::string& name : split(path, "/")) {
      if (name == "..") {
        visit(at);
        at.erase(std::min(at.rfind('/'), at.size()));
      } else if (name != ".") {
        std::string next = fmt::format("{}/{}", at, name);
        const std::string& target = visit(next).target;
        at = target.empty() ? std::move(next)
                            : walk(target.starts_with('/') ? "" : at, target, links + 1);
      }
    }
    return at;
  }

  std::string place(const std::string& real) const {
    for (const auto& [top, name] : own_folders_) {
      if (real.starts_with(top) && (real.size() == top.size() || real[top.size()] == '/'))
        return name + real.substr(top.size());
    }
    return guest::kRoot + real;
  }

  // Many farms refuse an absolute target, and the API one with `.` in it.
  static std::string target_from(const std::string& link, const std::string& target) {
    Strings names = split(target, "/");
    std::erase(names, ".");
    if (target.starts_with('/')) {
      names.insert(names.begin(), guest::kRoot);
      names.insert(names.begin(), std::ranges::count(link, '/'), "..");
    }
    return names.empty() ? "." : join(names, "/");
  }

  const PathMap& mounts_;
  std::map<std::string, std::string> tops_;  // real, by the names of the mounts in use
  std::map<std::string, Entry> visited_;
  // The reverse, with the inner of two before the outer.
  std::map<std::string, std::string, std::greater<>> own_folders_;
};

}  // namespace

void mirror(const Strings& paths, const PathMap& mounts, FileDigests& digests, InputTree& tree) {
  Mirror copy(mounts);
  for (const std::string& path : paths) copy.follow(path);
  copy.copy_to(tree, digests);
}

Blob file_blob(const std::string& path, FileDigests& digests) {
  std::string hash = digests.of(path);
  if (hash.empty()) throw_errno("read", path);
  return {{std::move(hash), fs::file_size(path)}, {}, [path] { return path; }};
}

}  // namespace km::farm

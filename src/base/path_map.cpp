#include "base/path_map.hpp"

#include "base/files.hpp"

namespace km {
namespace {

const std::string& home_of(const Mount& mount, std::string_view path) {
  if (mount.origin.empty()) return mount.dir;
  std::error_code absent;
  const fs::path real = fs::canonical(fmt::format("{}/{}", mount.dir, path), absent);
  return !absent && is_file(real) && lies_in(real, mount.dir) ? mount.dir : mount.origin;
}

}  // namespace

const Mount* PathMap::mount_of(std::string_view path) const {
  while (path.starts_with("./")) path.remove_prefix(2);
  const std::string_view first = path.substr(0, path.find('/'));
  for (const Mount& mount : mounts) {
    if (mount.name == first) return &mount;
  }
  return nullptr;
}

std::string PathMap::to_real(std::string_view path) const {
  if (path.starts_with('/')) return std::string(path);
  const Mount* mount = mount_of(path);
  if (mount == nullptr) return {};
  path.remove_prefix(path.find(mount->name) + mount->name.size());
  std::string real;
  real.reserve(mount->dir.size() + path.size());
  (real += mount->dir) += path;
  return real;
}

std::string PathMap::to_shown(std::string_view path) const {
  const Mount* mount = mount_of(path);
  if (mount == nullptr) return to_real(path);
  const std::string rest = to_real(path).substr(mount->dir.size());
  return home_of(*mount, rest) + rest;
}

std::string PathMap::with_real_paths(std::string_view text) const {
  std::string result(text);
  for (const Mount& mount : mounts) {
    const std::string from = mount.name + "/";
    for (size_t at = 0; (at = result.find(from, at)) != std::string::npos;) {
      const size_t start = at + from.size();
      const std::string shown = display_path(
          home_of(mount, result.substr(start, result.find_first_of(":(,'\" \n", start) - start)));
      const std::string to = shown == "." ? "" : shown + "/";
      // GCC's colour codes end so.
      const bool coloured = std::string_view(result).substr(0, at).ends_with("\033[K");
      const bool starts_path =
          at == 0 || coloured || !(is_word_char(result[at - 1]) || result[at - 1] == '/');
      if (starts_path) result.replace(at, from.size(), to);
      at += starts_path ? to.size() : from.size();
    }
  }
  return result;
}

}  // namespace km

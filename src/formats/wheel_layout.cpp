#include "formats/wheel_layout.hpp"

#include "base/utf8.hpp"

namespace km {

std::string_view member_path_problem(std::string_view path) {
  if (std::any_of(path.begin(), path.end(), is_control)) return "has a control character";
  if (!is_utf8(path)) return "is not UTF-8";
  if (has(path, "\\")) return "has a backslash";
  if (path.starts_with('/') || (path.size() > 2 && path.substr(1, 2) == ":/")) return "is absolute";
  const std::string enclosed = fmt::format("/{}/", path);
  if (has(enclosed, "/../")) return "leaves its folder";
  if (has_any(enclosed, {"//", "/./"})) return "has a part that is empty or `.`";
  return {};
}

Strings clashing_paths(std::vector<std::string_view> paths) {
  std::sort(paths.begin(), paths.end());
  Strings clashing;
  for (auto path = paths.begin(); path != paths.end();) {
    const auto next = std::upper_bound(path, paths.end(), *path);
    const std::string folder = std::string(*path) + "/";
    const auto inside = std::lower_bound(next, paths.end(), folder);
    if (next - path > 1 || (inside != paths.end() && inside->starts_with(folder))) {
      clashing.emplace_back(*path);
    }
    path = next;
  }
  return clashing;
}

}  // namespace km

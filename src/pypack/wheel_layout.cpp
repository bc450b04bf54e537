#include "pypack/wheel_layout.hpp"

#include <set>

namespace km {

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

Strings top_folders(const std::vector<ZipMember>& members, std::string_view suffix) {
  std::set<std::string_view> folders;
  for (const ZipMember& member : members) {
    const std::string_view top = std::string_view(member.name).substr(0, member.name.find('/'));
    if (top != member.name && top.ends_with(suffix)) folders.insert(top);
  }
  return {folders.begin(), folders.end()};
}

FolderName parse_folder_name(std::string_view folder) {
  const std::string stem(folder.substr(0, folder.rfind('.')));
  const size_t dash = stem.rfind('-');
  if (dash == std::string::npos) return {stem};
  return {stem.substr(0, dash), stem.substr(dash + 1)};
}

bool is_record_signature(std::string_view path, const std::string& dist_info) {
  return path.starts_with(dist_info) &&
         is_one_of(path.substr(dist_info.size()), {"/RECORD.jws", "/RECORD.p7s"});
}

const ZipMember* find_info(const std::vector<ZipMember>& members, std::string_view leaf) {
  const std::string end = fmt::format(".dist-info/{}", leaf);
  const auto found = std::ranges::find_if(members, [&](const ZipMember& member) {
    return member.name.ends_with(end) && std::ranges::count(member.name, '/') == 1;
  });
  return found == members.end() ? nullptr : &*found;
}

}  // namespace km

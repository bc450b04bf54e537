#include "project/placed_files.hpp"

#include "base/hash.hpp"
#include "formats/document.hpp"

namespace km {
namespace {

fs::path placement_list(const fs::path& root) { return root / kEditableFolder / "placed.json"; }

std::vector<Placement> present_placements(const fs::path& root) {
  const fs::path list = placement_list(root);
  if (!is_file(list)) return {};
  const Value document = read_json(list);
  require_format_1(document);
  std::vector<Placement> present;
  for (const Value& item : document.find("files").items()) {
    Placement placed{item.find("path").string(), item.find("sha256").string()};
    const fs::path file = root / placed.path;
    std::error_code no_link;
    const fs::path target = fs::read_symlink(file, no_link);
    if (placed.sha256 == (no_link ? sha256_file(file) : sha256(target.native())))
      present.push_back(std::move(placed));
  }
  return present;
}

}  // namespace

std::set<std::string> placed_files(const fs::path& root) {
  std::set<std::string> paths;
  for (const Placement& placed : present_placements(root)) paths.insert(placed.path);
  return paths;
}

void list_placements(const fs::path& root, const std::vector<Placement>& coming) {
  std::vector<Placement> all = present_placements(root);
  append(all, coming);
  std::set<std::string> listed;
  Value files = Value::list();
  for (const auto& [path, digest] : all) {
    if (listed.insert(digest + path).second)
      files.push(Value::table().set("path", path).set("sha256", digest));
  }
  write_file(root / kEditableFolder / ".gitignore", "*\n");
  write_file(placement_list(root), to_json(Value::table().set("format", 1).set("files", files)));
}

}  // namespace km

#include "package/export_folder.hpp"

#include "base/error.hpp"
#include "base/utf8.hpp"
#include "package/cmake_lists.hpp"
#include "project/source_tree.hpp"

namespace km {
namespace {

// Digests by path.
std::map<std::string, std::string> read_listing(const fs::path& path) {
  std::map<std::string, std::string> listed;
  const auto text = try_read_file(path);
  if (!text) return listed;
  const Value listing = parse_json(decode_text(*text), display_path(path));
  require_format_1(listing, "upgrade kernmill, or name another folder");
  for (const Value& entry : listing.find("files").entries()) {
    if (stays_inside(entry.key())) listed[entry.key()] = entry.string();
  }
  return listed;
}

}  // namespace

void remove_with_empty_folders(const fs::path& dir, fs::path path) {
  std::error_code not_empty;
  while (!path.empty() && fs::remove(dir / path, not_empty)) path = path.parent_path();
}

Strings exported_files(const fs::path& dir) {
  const std::string listing = fs::path(kCmakeModules) / kExportListing;
  Strings files;
  for (const auto& [path, digest] : read_listing(dir / listing)) files.push_back(path);
  files.push_back(listing);
  std::erase_if(files, [&](const std::string& path) { return !is_file(dir / path); });
  return files;
}

Strings write_export(const fs::path& dir, const FileSet& files, bool copied_sources, bool force,
                     FileDigests& digests) {
  // At the top, it also marks the copies as no sources of a project around them.
  const fs::path top = dir / kExportListing;
  const fs::path aside = dir / kCmakeModules / kExportListing;
  auto earlier = read_listing(top);
  earlier.merge(read_listing(aside));

  Strings changed;
  const auto claim = [&](const std::string& path) {
    const auto listed = earlier.find(path);
    const bool ours = listed != earlier.end() && listed->second == digests.of(dir / path);
    const bool foreign = fs::is_symlink(dir / path) || (!ours && fs::exists(dir / path));
    if (is_dir(dir / path) || (foreign && !force)) {
      throw InputError(
          fmt::format("{} has been edited, or is not kernmill's", display_path(dir / path)),
          "name another folder with --out; --force replaces a file");
    }
    changed.push_back(path);
  };
  Value listed = Value::table();
  for (const auto& [path, file] : files) {
    listed.set(path, file.digest);
    if (digests.of(dir / path) != file.digest) claim(path);
  }
  for (const auto& [path, digest] : earlier) {
    if (!files.contains(path) && is_file(dir / path)) claim(path);
  }

  std::set<fs::path> folders{dir};
  for (const auto& [path, file] : files) folders.insert((dir / path).parent_path());
  for (const fs::path& folder : folders) AtomicFile::sweep(folder);
  for (const std::string& path : changed) {
    if (files.contains(path)) {
      files.at(path).write(dir / path);
    } else {
      remove_with_empty_folders(dir, path);
    }
  }
  const std::string listing = to_json(Value::table().set("format", 1).set("files", listed));
  write_file(copied_sources ? top : aside, listing);
  fs::remove(copied_sources ? aside : top);
  return changed;
}

}  // namespace km

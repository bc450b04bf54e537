#include "pipeline/result_link.hpp"

#include "base/error.hpp"
#include "base/hash.hpp"

namespace km {
namespace {

constexpr const char* kResultPrefix = "result-";

fs::path store_beside(const fs::path& link) {
  if (fs::exists(fs::symlink_status(link)) && !fs::is_symlink(link))
    throw Error(display_path(link) + " exists, and is no link", "move it away, or delete it");
  if (fs::exists(link)) {
    const fs::path home = fs::canonical(link).parent_path();
    if (home.filename() != ".kernmill-results" && home != "/nix/store")
      throw Error(display_path(link) + " is a link that no build has made",
                  "move it away, or delete it");
  }
  fs::path store = link.parent_path() / ".kernmill-results";
  if (!is_file(store / ".gitignore")) write_file(store / ".gitignore", "*\n");
  return store;
}

}  // namespace

ResultLink::ResultLink(const fs::path& dir)
    : link_(dir / "result"), store_(store_beside(link_)), scratch_(store_) {}

fs::path ResultLink::commit() {
  const FolderLock lock(store_);
  fs::path folder = store_ / (kResultPrefix + random_name());
  make_dirs(staged());
  fs::rename(staged(), folder);
  fs::create_directory_symlink(folder, scratch_.path() / "link");
  fs::rename(scratch_.path() / "link", link_);

  Strings linked;
  for (const auto& entry : fs::directory_iterator(link_.parent_path())) {
    if (entry.is_symlink()) linked.push_back(fs::read_symlink(entry.path()).filename());
  }
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(store_)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(kResultPrefix) && !contains(linked, name))
      fs::remove_all(entry.path(), ignored);
  }
  return folder;
}

}  // namespace km

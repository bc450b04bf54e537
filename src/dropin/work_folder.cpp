#include "dropin/work_folder.hpp"

#include "base/console.hpp"

namespace km {
namespace {

constexpr const char* kWorkLocks = ".locks";

// Those of killed builds.
void remove_unlocked_folders(const fs::path& root) {
  struct InUse : std::exception {};
  for (const std::string& name : folder_entries(root)) {
    try {
      const NamedLock lock(root / kWorkLocks, name, [] { throw InUse(); });
      std::error_code ignored;
      fs::remove_all(root / name, ignored);
    } catch (const InUse&) {
      continue;
    }
  }
}

}  // namespace

WorkFolder::WorkFolder(const std::string& name)
    : path_(work_root() / name), lock_(path_.parent_path() / kWorkLocks, name, [&] {
        console::print("waiting for another kernmill that builds " + name);
      }) {
  remove_unlocked_folders(path_.parent_path());
  clear();
}

void WorkFolder::clear() const {
  fs::remove_all(path_);
  make_dirs(path_);
}

WorkFolder::~WorkFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void link_entries_of(const fs::path& from, const fs::path& to) {
  make_dirs(to);
  for (const std::string& name : folder_entries(from)) {
    if (!fs::exists(fs::symlink_status(to / name)) && fs::exists(from / name))
      fs::create_symlink(from / name, to / name);
  }
}

}  // namespace km

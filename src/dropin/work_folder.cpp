#include "dropin/work_folder.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include "base/console.hpp"
#include "base/error.hpp"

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

fs::path work_root() {
  const fs::path usual = fs::canonical(fs::temp_directory_path());
  const bool plain = std::ranges::all_of(
      usual.native(), [](char c) { return is_word_char(c) || has("/.-", {&c, 1}); });
  const fs::path root = (plain ? usual : "/tmp") / fmt::format("kernmill-{}", geteuid());
  mkdir(root.c_str(), 0700);
  struct stat info{};
  if (lstat(root.c_str(), &info) != 0) throw_errno("make", root);
  if (!S_ISDIR(info.st_mode) || info.st_uid != geteuid() || (info.st_mode & 0022) != 0) {
    throw InputError(fmt::format("{} is not a folder of yours alone", root.string()),
                     "remove it, or set TMPDIR to another folder");
  }
  return root;
}

WorkFolder::WorkFolder(const std::string& name)
    : path_(work_root() / name), lock_(path_.parent_path() / kWorkLocks, name, [&] {
        console::print("waiting for another kernmill that builds " + name);
      }) {
  remove_unlocked_folders(path_.parent_path());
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

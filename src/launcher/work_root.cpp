#include "launcher/work_root.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include "base/error.hpp"

namespace km {

fs::path work_root() {
  const fs::path usual = fs::canonical(temporary_folder());
  const bool plain = is_word_with(usual.native(), "/.-");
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

}  // namespace km

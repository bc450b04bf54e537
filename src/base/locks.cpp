#include "base/locks.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

#include "base/hash.hpp"
#include "base/process.hpp"

namespace km {
namespace {

constexpr std::string_view kScratchPrefix = ".kernmill-tmp-";

// Polls, so that Ctrl-C ends the wait. Where the file system has no locks, work goes on without:
// every write is atomic, so the cost is repeated work.
void acquire(const std::function<int()>& attempt, const std::function<void()>& on_wait) {
  for (bool first = true; attempt() != 0 && (errno == EAGAIN || errno == EACCES); first = false) {
    if (first && on_wait) on_wait();
    throw_if_interrupted();
    usleep(20'000);
  }
}

Fd open_owner(const fs::path& dir) {
  return Fd(open((dir / ".owner").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
}

}  // namespace

NamedLock::NamedLock(const fs::path& file, std::string_view name,
                     const std::function<void()>& on_wait) {
  make_dirs(file.parent_path());
  fd_ = Fd(open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!fd_) throw_errno("open", file);
  struct flock range{};
  range.l_type = F_WRLCK;
  range.l_start = std::stoll(sha256(name).substr(0, 15), nullptr, 16);
  range.l_len = 1;
  acquire([&] { return fcntl(fd_.get(), F_OFD_SETLK, &range); }, on_wait);
}

FolderLock::FolderLock(const fs::path& dir)
    : fd_(open(dir.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  if (!fd_) throw_errno("open", dir);
  acquire([&] { return flock(fd_.get(), LOCK_EX | LOCK_NB); }, {});
}

ScratchDir::ScratchDir(const fs::path& parent) {
  make_dirs(parent);
  // Held so that no sweep sees a new folder before it is owned.
  const FolderLock lock(parent);
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(parent)) {
    if (!entry.path().filename().string().starts_with(kScratchPrefix)) continue;
    const Fd owner = open_owner(entry.path());
    if (owner && flock(owner.get(), LOCK_EX | LOCK_NB) == 0) fs::remove_all(entry.path(), ignored);
  }
  path_ = fs::canonical(parent) / (std::string(kScratchPrefix) + random_name());
  make_dirs(path_);
  owner_ = open_owner(path_);
  flock(owner_.get(), LOCK_EX | LOCK_NB);
}

ScratchDir::~ScratchDir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace km

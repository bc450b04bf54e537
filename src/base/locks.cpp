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

std::vector<fs::path> scratch_dirs(const fs::path& parent) {
  std::vector<fs::path> dirs;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(parent, ignored)) {
    if (entry.path().filename().native().starts_with(kScratchPrefix)) dirs.push_back(entry.path());
  }
  return dirs;
}

// Under the parent's lock. A folder with no owner file was never claimed: on a full disk, making
// one now would fail.
void remove_unowned(const fs::path& parent) {
  for (const fs::path& dir : scratch_dirs(parent)) {
    const Fd owner(open((dir / ".owner").c_str(), O_RDWR | O_CLOEXEC));
    std::error_code ignored;
    if (owner ? flock(owner.get(), LOCK_EX | LOCK_NB) == 0 : errno == ENOENT)
      fs::remove_all(dir, ignored);
  }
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
  remove_unowned(parent);
  path_ = fs::canonical(parent) / (std::string(kScratchPrefix) + random_name());
  make_dirs(path_);
  owner_ = Fd(open((path_ / ".owner").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!owner_) throw_errno("write in", path_);
  flock(owner_.get(), LOCK_EX | LOCK_NB);
}

void ScratchDir::sweep(const fs::path& parent) {
  AtomicFile::sweep(parent);
  if (scratch_dirs(parent).empty()) return;
  const FolderLock lock(parent);
  remove_unowned(parent);
}

void sweep_project(const fs::path& root) {
  ScratchDir::sweep(root);
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(root, ignored)) {
    if (entry.is_directory(ignored)) ScratchDir::sweep(entry.path());
  }
}

ScratchDir::~ScratchDir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace km

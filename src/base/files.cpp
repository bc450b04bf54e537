#include "base/files.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/utf8.hpp"

namespace km {
namespace {

constexpr std::string_view kTemporaryPrefix = ".tmp-";
constexpr size_t kReadSize = size_t{64} << 10;

fs::path temporary_beside(const fs::path& path) {
  return path.parent_path() / (std::string(kTemporaryPrefix) + random_name());
}

bool stream_from(const Fd& fd, const Sink& sink) {
  if (!fd) return false;
  std::array<char, kReadSize> buffer;
  for (;;) {
    const ssize_t count = read(fd.get(), buffer.data(), buffer.size());
    if (count == 0) return true;
    if (count > 0) {
      sink({buffer.data(), static_cast<size_t>(count)});
    } else if (errno != EINTR) {
      return false;
    }
  }
}

}  // namespace

Fd::~Fd() {
  if (fd_ >= 0) close(fd_);
}

void throw_errno(std::string_view action, const fs::path& path) {
  const int code = errno;
  std::string hint;
  if (code == ENOSPC || code == EDQUOT) hint = "free some space on that disk, then run again";
  if (code == EACCES || code == EROFS) hint = "check the permissions, or choose another folder";
  throw Error(
      fmt::format("cannot {} {}: {}", action, path.string(), std::generic_category().message(code)),
      hint);
}

bool stream_file(const fs::path& path, const Sink& sink) {
  return stream_from(Fd(open(path.c_str(), O_RDONLY | O_CLOEXEC)), sink);
}

std::optional<std::string> try_read_file(const fs::path& path) {
  const Fd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string bytes;
  const auto add = [&](std::string_view piece) {
    // Growing by pieces would copy a long file twice more.
    struct stat info{};
    if (bytes.empty() && piece.size() == kReadSize && fstat(fd.get(), &info) == 0)
      bytes.reserve(info.st_size);
    bytes += piece;
  };
  if (!stream_from(fd, add)) return std::nullopt;
  return bytes;
}

std::string read_file(const fs::path& path) {
  auto bytes = try_read_file(path);
  if (!bytes) throw_errno("read", path);
  return std::move(*bytes);
}

std::string read_text(const fs::path& path) { return decode_text(read_file(path)); }

std::string read_text_if_any(const fs::path& path) {
  return decode_text(try_read_file(path).value_or(""));
}

std::string file_start(const fs::path& file, size_t count) {
  const Fd fd(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  std::string bytes(count, '\0');
  const ssize_t got = fd ? read(fd.get(), bytes.data(), count) : -1;
  if (got < 0) throw_errno("read", file);
  bytes.resize(got);
  return bytes;
}

void write_at(const Fd& fd, uint64_t offset, std::string_view bytes, const fs::path& path) {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(fd.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno != EINTR) throw_errno("write", path);
    if (count <= 0) continue;
    bytes.remove_prefix(count);
    offset += count;
  }
}

void write_all(const Fd& fd, std::string_view bytes, const fs::path& path) {
  while (!bytes.empty()) {
    const ssize_t count = write(fd.get(), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) throw_errno("write", path);
    if (count > 0) bytes.remove_prefix(count);
  }
}

// It has no name until it is whole, so a killed process leaves nothing; NFS cannot do that. While
// it has a name, the lock tells a sweep that it is in use.
AtomicFile::AtomicFile(fs::path path) : path_(std::move(path)) {
  if (path_.has_parent_path()) make_dirs(path_.parent_path());
  static const bool can_name_later = is_dir("/proc/self/fd");
  const fs::path dir = path_.parent_path() / ".";
  if (can_name_later) fd_ = Fd(open(dir.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666));
  if (!fd_) {
    temporary_ = temporary_beside(path_);
    fd_ = Fd(open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  }
  if (!fd_) throw_errno("write", path_);
  flock(fd_.get(), LOCK_EX | LOCK_NB);
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::write(std::string_view bytes) { write_all(fd_, bytes, path_); }

void AtomicFile::commit() {
  // Network file systems report a full disk only on a close.
  if (close(dup(fd_.get())) != 0) throw_errno("write", path_);
  const Fd fd = std::exchange(fd_, Fd());
  if (temporary_.empty()) {
    const std::string nameless = fmt::format("/proc/self/fd/{}", fd.get());
    temporary_ = temporary_beside(path_);
    if (linkat(AT_FDCWD, nameless.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0)
      throw_errno("write", path_);
  }
  if (rename(temporary_.c_str(), path_.c_str()) != 0) throw_errno("write", path_);
  temporary_.clear();
}

void AtomicFile::sweep(const fs::path& dir) {
  constexpr size_t kDigits = 16;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(dir / ".", ignored)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(kTemporaryPrefix) || name.size() != kTemporaryPrefix.size() + kDigits ||
        !is_hex(name.substr(kTemporaryPrefix.size()))) {
      continue;
    }
    const Fd file(open(entry.path().c_str(), O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
    if (file && flock(file.get(), LOCK_EX | LOCK_NB) == 0) unlink(entry.path().c_str());
  }
}

void write_file(const fs::path& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

void make_dirs(const fs::path& dir) {
  std::error_code error;
  fs::create_directories(dir, error);
  errno = error.value();
  if (error) throw_errno("create the folder", dir);
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

fs::path temporary_folder() {
  std::error_code error;
  fs::path folder = fs::temp_directory_path(error);
  if (error) {
    throw InputError("cannot use the temporary folder: " + error.message(),
                     "set TMPDIR to a folder that exists");
  }
  return folder;
}

bool is_dir(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

Strings list_files(const fs::path& root, const std::function<bool(const fs::path&)>& enter) {
  Strings files;
  Strings pending{""};
  while (!pending.empty()) {
    const std::string prefix = std::move(pending.back());
    pending.pop_back();
    // Entries may vanish meanwhile, and a link that loops ends in ELOOP.
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator(root / prefix, ignored)) {
      const std::string name = prefix + entry.path().filename().string();
      if (entry.is_regular_file(ignored)) {
        files.push_back(name);
      } else if (entry.is_directory(ignored) && (!enter || enter(entry.path()))) {
        pending.push_back(name + "/");
      }
    }
  }
  std::sort(files.begin(), files.end());
  return files;
}

Strings folder_entries(const fs::path& dir) {
  Strings names;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(dir, ignored)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('.')) names.push_back(name);
  }
  std::ranges::sort(names);
  return names;
}

uint64_t tree_size(const fs::path& root) {
  uint64_t total = 0;
  for (const auto& name : list_files(root, [](const auto& dir) { return !fs::is_symlink(dir); })) {
    struct stat info{};
    if (lstat((root / name).c_str(), &info) == 0) total += info.st_size;
  }
  return total;
}

void swap_in(const fs::path& from, const fs::path& to) {
  if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_EXCHANGE) == 0) return;
  const std::string aside = from.string() + ".old";
  const bool moved = rename(to.c_str(), aside.c_str()) == 0;
  if (rename(from.c_str(), to.c_str()) == 0) return;
  const int code = errno;
  if (moved) rename(aside.c_str(), to.c_str());
  errno = code;
  throw_errno("replace", to);
}

bool lies_in(const fs::path& path, const fs::path& folder) {
  return (path / "").native().starts_with((folder / "").native());
}

fs::path canonical_folder(const fs::path& dir) {
  // A last part that does not exist would keep its slash.
  return fs::weakly_canonical(fs::absolute(dir) / "x").parent_path();
}

bool stays_inside(const fs::path& path) {
  const fs::path normal = path.lexically_normal();
  return !normal.empty() && normal.is_relative() && *normal.begin() != "..";
}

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

std::string display_path(const fs::path& path) {
  const std::string relative = path.lexically_relative(fs::current_path()).string();
  return relative.empty() || relative.starts_with("..") ? path.string() : relative;
}

MappedFile::MappedFile(const fs::path& path) {
  const Fd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat info{};
  if (!fd || fstat(fd.get(), &info) != 0) throw_errno("read", path);
  if (info.st_size == 0) return;
  data_ = mmap(nullptr, info.st_size, PROT_READ, MAP_PRIVATE, fd.get(), 0);
  if (data_ == MAP_FAILED) throw_errno("read", path);
  size_ = info.st_size;
}

MappedFile::~MappedFile() {
  if (size_ > 0) munmap(data_, size_);
}

}  // namespace km

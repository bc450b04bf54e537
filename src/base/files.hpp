#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/text.hpp"

namespace km {

namespace fs = std::filesystem;

// An open file descriptor.
class Fd {
 public:
  explicit Fd(int fd = -1) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();
  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

// Receives a stream of bytes, piece by piece.
using Sink = std::function<void(std::string_view)>;

// Throws "cannot <action> <path>: <what errno says>".
[[noreturn]] void throw_errno(std::string_view action, const fs::path& path);

// False if the file cannot be opened or is a folder.
bool stream_file(const fs::path& path, const Sink& sink);
std::optional<std::string> try_read_file(const fs::path& path);
std::string read_file(const fs::path& path);
// A file that people may have saved with any editor, as UTF-8. Its line ends stay as they are.
std::string read_text(const fs::path& path);
// Empty if it cannot be read.
std::string read_text_if_any(const fs::path& path);
// At most `count` bytes.
std::string file_start(const fs::path& file, size_t count);
// `path` is for the error.
void write_at(const Fd& fd, uint64_t offset, std::string_view bytes, const fs::path& path);
void write_all(const Fd& fd, std::string_view bytes, const fs::path& path);

// Writes aside, so that `path` is either whole or untouched.
class AtomicFile {
 public:
  explicit AtomicFile(fs::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();
  // Removes what killed processes have left of theirs in a folder.
  static void sweep(const fs::path& dir);
  void write(std::string_view bytes);
  void commit();
  const Fd& fd() const { return fd_; }
  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
  fs::path temporary_;
  Fd fd_;
};

// Atomic, and creates missing folders. It replaces a link: see `save_file`.
void write_file(const fs::path& path, std::string_view bytes);
void make_dirs(const fs::path& dir);
bool is_file(const fs::path& path);
bool is_dir(const fs::path& path);
// As TMPDIR names it. Throws an InputError if it is no folder.
fs::path temporary_folder();

// Sorted paths relative to `root`. Folders for whose path `enter` is false are passed over.
Strings list_files(const fs::path& root, const std::function<bool(const fs::path&)>& enter = {});
// The sorted names in a folder, but for hidden ones.
Strings folder_entries(const fs::path& dir);
uint64_t tree_size(const fs::path& root);

// Puts the folder `from` at `to`, in one step where the file system can.
// What was at `to` ends up at `from` or beside it.
void swap_in(const fs::path& from, const fs::path& to);

// Whether `path` is `folder` or lies below it, by their names alone.
bool lies_in(const fs::path& path, const fs::path& folder);
// Absolute, with links resolved and no final slash. It need not exist.
fs::path canonical_folder(const fs::path& dir);
// True for a relative path with no `..` left after normalising.
bool stays_inside(const fs::path& path);
// Why a file of an archive or a listing cannot be put at this path ("leaves its folder"); else
// empty.
std::string_view member_path_problem(std::string_view path);
// Relative to the current folder if it lies within it.
std::string display_path(const fs::path& path);

// A read-only view of a whole file.
class MappedFile {
 public:
  explicit MappedFile(const fs::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();
  std::string_view bytes() const { return {static_cast<const char*>(data_), size_}; }

 private:
  void* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace km

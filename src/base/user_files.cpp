#include "base/user_files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.hpp"
#include "base/process.hpp"

namespace km {
namespace {

// The number of our own descriptor that a path such as /proc/123/fd/1 stands for.
std::optional<uint64_t> descriptor_at(const fs::path& path) {
  std::error_code ignored;
  if (!fs::equivalent(path.parent_path(), "/proc/self/fd", ignored)) return std::nullopt;
  return parse_number(path.filename().native());
}

// Where its links end, though nothing may be there yet.
fs::path end_of_links(const fs::path& start) {
  constexpr int kMostLinks = 40;
  fs::path path = fs::absolute(start);
  std::error_code ignored;
  for (int links = 0; !descriptor_at(path) && fs::is_symlink(path, ignored); ++links) {
    if (links == kMostLinks) {
      throw InputError(display_path(start) + " is a link that leads in a circle", "remove it");
    }
    path = path.parent_path() / fs::read_symlink(path);
  }
  return path;
}

// Polls for a pipe's reader, so that Ctrl-C ends the wait.
Fd open_stream(const fs::path& path) {
  if (const auto number = descriptor_at(path))
    return Fd(fcntl(static_cast<int>(*number), F_DUPFD_CLOEXEC, 0));
  while (true) {
    Fd fd(open(path.c_str(), O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    if (fd) fcntl(fd.get(), F_SETFL, 0);
    if (fd || errno != ENXIO || !fs::is_fifo(path)) return fd;
    throw_if_interrupted();
    usleep(20'000);
  }
}

bool holds_nothing_of_others(const fs::path& path, const Recogniser& is_ours) {
  std::error_code unknown;
  if (!fs::exists(path, unknown)) return true;
  try {
    return (is_file(path) || is_dir(path)) && (fs::is_empty(path, unknown) || is_ours(path));
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

bool is_stream(const fs::path& path) {
  const fs::path end = end_of_links(path);
  std::error_code ignored;
  return descriptor_at(end) || fs::is_fifo(end, ignored) || fs::is_character_file(end, ignored);
}

void save_file(const fs::path& path, std::string_view bytes) {
  const fs::path end = end_of_links(path);
  if (is_stream(end)) {
    const Fd fd = open_stream(end);
    if (!fd) throw_errno("write", path);
    return write_all(fd, bytes, path);
  }
  AtomicFile::sweep(end.parent_path());
  AtomicFile file(end);
  if (struct stat info{}; stat(end.c_str(), &info) == 0) fchmod(file.fd().get(), info.st_mode);
  file.write(bytes);
  file.commit();
}

void claim_file(const fs::path& path, std::string_view flag, const Recogniser& is_ours) {
  if (is_dir(path) || !path.has_filename())
    throw InputError(fmt::format("{} cannot write {}: it is a folder", flag, path.string()),
                     "name a file");
  if (is_stream(path) || holds_nothing_of_others(path, is_ours)) return;
  throw InputError(
      fmt::format("{} would replace {}, which it did not write", flag, display_path(path)),
      "name another file, or remove that one");
}

void claim_place(const fs::path& path, const Recogniser& is_ours) {
  std::error_code ignored;
  const bool link = fs::is_symlink(path, ignored);
  if (!link && holds_nothing_of_others(path, is_ours)) return;
  throw InputError(fmt::format("{} is in the way, and {}", display_path(path),
                               link ? "is a link" : "kernmill did not make it"),
                   "move it away, or name another folder with --out");
}

}  // namespace km

// Notes each file that a step's programs open or fail to find; engine/preload.hpp reads the notes.
// It runs inside compilers, so it uses only the C library.
//
// The functions get the C library's names by `asm` labels, as its headers may define those inline.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

#include "preload/notes.hpp"

namespace {

using km::TraceNote;

// The file is opened each time, since a program may close descriptors that it does not know.
void note(TraceNote kind, const char* path) {
  const int saved = errno;
  const char* notes = getenv(km::kTraceVariable);
  const int fd = notes == nullptr ? -1 : openat(AT_FDCWD, notes, O_WRONLY | O_APPEND | O_CLOEXEC);
  if (fd >= 0) {
    const iovec parts[] = {{&kind, 1}, {const_cast<char*>(path), strlen(path) + 1}};
    // Without the file, the step counts as not traced.
    if (writev(fd, parts, 2) != static_cast<ssize_t>(parts[1].iov_len + 1)) unlink(notes);
    close(fd);
  }
  errno = saved;
}

void note_open(const char* path, bool writes, bool found) {
  if (path != nullptr)
    note(writes ? TraceNote::written : found ? TraceNote::read : TraceNote::missing, path);
}

int open_noted(const char* path, int flags, va_list rest) {
  const bool creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const int fd = openat(AT_FDCWD, path, flags, creates ? va_arg(rest, mode_t) : 0);
  note_open(path, (flags & O_ACCMODE) != O_RDONLY, fd >= 0);
  return fd;
}

FILE* fopen_noted(const char* path, const char* mode) {
  FILE* file = reinterpret_cast<decltype(&fopen_noted)>(dlsym(RTLD_NEXT, "fopen64"))(path, mode);
  note_open(path, mode[0] != 'r', file != nullptr);
  return file;
}

// GCC opens a precompiled header only once it has seen that there is one.
int stat_noted(const char* path, struct stat* info) {
  const int result = fstatat(AT_FDCWD, path, info, 0);
  const char* suffix = result == 0 ? nullptr : strrchr(path, '.');
  if (suffix != nullptr && strcmp(suffix, ".gch") == 0) note(TraceNote::missing, path);
  return result;
}

}  // namespace

extern "C" {

int traced_open(const char* path, int flags, ...) asm("open");
int traced_open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int fd = open_noted(path, flags, rest);
  va_end(rest);
  return fd;
}
[[gnu::alias("open")]] int traced_open64(const char* path, int flags, ...) asm("open64");

FILE* traced_fopen(const char* path, const char* mode) asm("fopen");
FILE* traced_fopen(const char* path, const char* mode) { return fopen_noted(path, mode); }
[[gnu::alias("fopen")]] FILE* traced_fopen64(const char* path, const char* mode) asm("fopen64");

int traced_stat(const char* path, struct stat* info) asm("stat");
int traced_stat(const char* path, struct stat* info) { return stat_noted(path, info); }

// What `stat` is called in a program built for glibc 2.32 or older.
int traced_xstat(int version, const char* path, struct stat* info) asm("__xstat");
int traced_xstat(int /*version*/, const char* path, struct stat* info) {
  return stat_noted(path, info);
}

// GCC calls it for __TIMESTAMP__, however that was spelled.
char* traced_asctime(const tm* time) asm("asctime");
char* traced_asctime(const tm* time) {
  static char text[64];
  note(TraceNote::file_time, "");
  return asctime_r(time, text);
}
}

// Notes each file that a step's programs open or fail to find; engine/preload.hpp reads the notes.
// It runs inside compilers, so it uses only the C library.
//
// The functions get the C library's names by `asm` labels, as its headers may define those inline.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

#include "preload/notes.hpp"

namespace {

using km::TraceNote;

km::TraceNotes* map_notes() {
  const int saved = errno;
  const char* path = getenv(km::kTraceVariable);
  const int fd = path == nullptr ? -1 : openat(AT_FDCWD, path, O_RDWR | O_CLOEXEC);
  void* notes = nullptr;
  // For a server that outlives its step, the path may by now lead to another file.
  if (fd >= 0 && lseek(fd, 0, SEEK_END) == sizeof(km::TraceNotes))
    notes = mmap(nullptr, sizeof(km::TraceNotes), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  // What this program reads would be missed, and its step's result then reused wrongly.
  if (notes == MAP_FAILED) abort();
  if (fd >= 0) close(fd);
  errno = saved;
  return static_cast<km::TraceNotes*>(notes);
}

void note(TraceNote kind, const char* path) {
  static std::atomic<bool> mapped;
  static std::atomic<km::TraceNotes*> shared;
  if (!mapped) shared = map_notes();
  mapped = true;
  km::TraceNotes* notes = shared;
  if (notes == nullptr) return;
  const size_t size = strlen(path) + 1;
  const size_t at = notes->used.fetch_add(size + 1);
  if (at + size >= sizeof(notes->bytes)) return;
  notes->bytes[at] = static_cast<char>(kind);
  memcpy(&notes->bytes[at + 1], path, size);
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

bool notes_looks() {
  static std::atomic<int> wanted = -1;
  if (wanted < 0) wanted = getenv(km::kLooksVariable) == nullptr ? 0 : 1;
  return wanted == 1;
}

// GCC opens a precompiled header only once it has seen that there is one.
int stat_noted(const char* path, struct stat* info) {
  const int result = fstatat(AT_FDCWD, path, info, 0);
  if (notes_looks()) note_open(path, false, result == 0);
  const char* suffix = strrchr(path, '.');
  if (suffix == nullptr || strcmp(suffix, ".gch") != 0) return result;
  if (result != 0) note(TraceNote::missing, path);
  if (result == 0 && S_ISDIR(info->st_mode)) note(TraceNote::listed, path);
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

[[gnu::alias("stat")]] int traced_stat64(const char* path, struct stat* info) asm("stat64");
[[gnu::alias("__xstat")]] int traced_xstat64(int version, const char* path,
                                             struct stat* info) asm("__xstat64");

void* traced_opendir(const char* path) asm("opendir");
void* traced_opendir(const char* path) {
  if (notes_looks()) {
    char name[PATH_MAX + 2];
    snprintf(name, sizeof(name), "%s/", path);
    note(TraceNote::read, name);
  }
  return reinterpret_cast<decltype(&traced_opendir)>(dlsym(RTLD_NEXT, "opendir"))(path);
}

// GCC calls it for __TIMESTAMP__, however that was spelled.
char* traced_asctime(const tm* time) asm("asctime");
char* traced_asctime(const tm* time) {
  static char text[64];
  note(TraceNote::file_time, "");
  return asctime_r(time, text);
}

// And this for __DATE__ and __TIME__, unless SOURCE_DATE_EPOCH fixes them.
tm* traced_localtime(const time_t* time) asm("localtime");
tm* traced_localtime(const time_t* time) {
  static tm parts;
  note(TraceNote::file_time, "");
  return localtime_r(time, &parts);
}
}

// Notes each file that a step's programs open or fail to find; engine/preload.hpp reads the notes.
// It runs inside compilers, so it uses only the C library.
//
// The functions get the C library's names by `asm` labels, as its headers may define those inline.
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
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

// The C library's functions of these names are replaced below.
int system_open(int dir, const char* path, int flags, mode_t mode = 0) {
  return static_cast<int>(syscall(SYS_openat, dir, path, flags, mode));
}

int system_stat(int dir, const char* path, struct stat* info, int flags) {
  return static_cast<int>(syscall(SYS_newfstatat, dir, path, info, flags));
}

template <class Function>
Function* replaced(Function& /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

km::TraceNotes* map_notes() {
  const int saved = errno;
  const char* path = getenv(km::kTraceVariable);
  const int fd = path == nullptr ? -1 : system_open(AT_FDCWD, path, O_RDWR | O_CLOEXEC);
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

bool notes_looks() {
  static std::atomic<int> wanted = -1;
  if (wanted < 0) wanted = getenv(km::kLooksVariable) == nullptr ? 0 : 1;
  return wanted == 1;
}

// A script may change its folder, which no compiler does.
void note_absolute(TraceNote kind, int dir, const char* path, const char* suffix = "") {
  const int saved = errno;
  char name[2 * PATH_MAX + 2];
  ssize_t size = 0;
  if (path[0] != '/') {
    char link[32] = "/proc/self/cwd";
    if (dir != AT_FDCWD) snprintf(link, sizeof(link), "/proc/self/fd/%d", dir);
    size = syscall(SYS_readlinkat, AT_FDCWD, link, name, PATH_MAX);
    if (size > 0 && path[0] != '\0') name[size++] = '/';
  }
  if (size >= 0) {
    snprintf(&name[size], sizeof(name) - size, "%s%s", path, suffix);
    note(kind, name);
  }
  errno = saved;
}

void note_open(int dir, const char* path, bool writes, bool found) {
  if (path == nullptr) return;
  const TraceNote kind = writes ? TraceNote::written : found ? TraceNote::read : TraceNote::missing;
  if (notes_looks()) return note_absolute(kind, dir, path);
  note(kind, path);
}

// An empty path stands for a file that is open already.
void note_look(int dir, const char* path) {
  if (!notes_looks() || path == nullptr || path[0] == '\0') return;
  const int saved = errno;
  struct stat info{};
  const bool found = system_stat(dir, path, &info, 0) == 0;
  // A final slash would mean a listing.
  note_absolute(found ? TraceNote::read : TraceNote::missing, dir, path,
                path[strlen(path) - 1] == '/' ? "." : "");
  errno = saved;
}

void note_listing(int dir, const char* path) {
  if (notes_looks()) note_absolute(TraceNote::read, dir, path, "/");
}

int open_noted(int dir, const char* path, int flags, mode_t mode, bool noted) {
  const int fd = system_open(dir, path, flags, mode);
  // SQLite opens so even what it only reads.
  const bool may_read = notes_looks() && (flags & (O_ACCMODE | O_TRUNC | O_EXCL)) == O_RDWR;
  if (noted) note_open(dir, path, (flags & O_ACCMODE) != O_RDONLY && !may_read, fd >= 0);
  return fd;
}

mode_t mode_in(int flags, va_list rest) {
  return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
}

FILE* fopen_noted(const char* path, const char* mode) {
  FILE* file = replaced(fopen_noted, "fopen64")(path, mode);
  const bool may_read = notes_looks() && mode[0] == 'a' && strchr(mode, '+') != nullptr;
  note_open(AT_FDCWD, path, mode[0] != 'r' && !may_read, file != nullptr);
  return file;
}

int statat_noted(int dir, const char* path, struct stat* info, int flags) {
  note_look(dir, path);
  return system_stat(dir, path, info, flags);
}

bool notes_needs() {
  static std::atomic<int> wanted = -1;
  if (wanted < 0) wanted = getenv(km::kNeedsVariable) == nullptr ? 0 : 1;
  return wanted == 1;
}

[[gnu::constructor]] void note_program() {
  if (!notes_needs()) return;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  note(TraceNote::program, reinterpret_cast<const char*>(getauxval(AT_EXECFN)));
  const auto note_library = [](dl_phdr_info* object, size_t, void*) {
    // Neither the program nor the kernel's own library has a path.
    if (strchr(object->dlpi_name, '/') != nullptr && !km::is_of_the_system(object->dlpi_name))
      note(object->dlpi_addr == getauxval(AT_BASE) ? TraceNote::loader : TraceNote::library,
           object->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(note_library, nullptr);
}

// GCC opens a precompiled header only once it has seen that there is one.
int stat_noted(const char* path, struct stat* info) {
  const int result = statat_noted(AT_FDCWD, path, info, 0);
  if (result == 0 && notes_needs() && S_ISDIR(info->st_mode)) note(TraceNote::folder, path);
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
  const int fd = open_noted(AT_FDCWD, path, flags, mode_in(flags, rest), true);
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

// The other ways to look at a path, which count only with kLooksVariable.

int traced_openat(int dir, const char* path, int flags, ...) asm("openat");
int traced_openat(int dir, const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int fd = open_noted(dir, path, flags, mode_in(flags, rest), notes_looks());
  va_end(rest);
  return fd;
}
[[gnu::alias("openat")]] int traced_openat64(int dir, const char* path, int flags,
                                             ...) asm("openat64");

// What _FORTIFY_SOURCE makes of a call whose flags are not constant.
int traced_openat_2(int dir, const char* path, int flags) asm("__openat_2");
int traced_openat_2(int dir, const char* path, int flags) {
  return open_noted(dir, path, flags, 0, notes_looks());
}
[[gnu::alias("__openat_2")]] int traced_openat64_2(int dir, const char* path,
                                                   int flags) asm("__openat64_2");

int traced_open_2(const char* path, int flags) asm("__open_2");
int traced_open_2(const char* path, int flags) { return traced_openat_2(AT_FDCWD, path, flags); }
[[gnu::alias("__open_2")]] int traced_open64_2(const char* path, int flags) asm("__open64_2");

FILE* traced_freopen(const char* path, const char* mode, FILE* file) asm("freopen");
FILE* traced_freopen(const char* path, const char* mode, FILE* file) {
  if (mode[0] == 'r') note_look(AT_FDCWD, path);
  return replaced(traced_freopen, "freopen64")(path, mode, file);
}
[[gnu::alias("freopen")]] FILE* traced_freopen64(const char* path, const char* mode,
                                                 FILE* file) asm("freopen64");

int traced_lstat(const char* path, struct stat* info) asm("lstat");
int traced_lstat(const char* path, struct stat* info) {
  return statat_noted(AT_FDCWD, path, info, AT_SYMLINK_NOFOLLOW);
}
[[gnu::alias("lstat")]] int traced_lstat64(const char* path, struct stat* info) asm("lstat64");

int traced_lxstat(int version, const char* path, struct stat* info) asm("__lxstat");
int traced_lxstat(int /*version*/, const char* path, struct stat* info) {
  return statat_noted(AT_FDCWD, path, info, AT_SYMLINK_NOFOLLOW);
}
[[gnu::alias("__lxstat")]] int traced_lxstat64(int version, const char* path,
                                               struct stat* info) asm("__lxstat64");

int traced_fstatat(int dir, const char* path, struct stat* info, int flags) asm("fstatat");
int traced_fstatat(int dir, const char* path, struct stat* info, int flags) {
  return statat_noted(dir, path, info, flags);
}
[[gnu::alias("fstatat")]] int traced_fstatat64(int dir, const char* path, struct stat* info,
                                               int flags) asm("fstatat64");

int traced_fxstatat(int version, int dir, const char* path, struct stat* info,
                    int flags) asm("__fxstatat");
int traced_fxstatat(int /*version*/, int dir, const char* path, struct stat* info, int flags) {
  return statat_noted(dir, path, info, flags);
}
[[gnu::alias("__fxstatat")]] int traced_fxstatat64(int version, int dir, const char* path,
                                                   struct stat* info,
                                                   int flags) asm("__fxstatat64");

int traced_statx(int dir, const char* path, int flags, unsigned mask, void* info) asm("statx");
int traced_statx(int dir, const char* path, int flags, unsigned mask, void* info) {
  note_look(dir, path);
  return replaced(traced_statx, "statx")(dir, path, flags, mask, info);
}

int traced_access(const char* path, int mode) asm("access");
int traced_access(const char* path, int mode) {
  note_look(AT_FDCWD, path);
  return static_cast<int>(syscall(SYS_faccessat, AT_FDCWD, path, mode));
}

int traced_faccessat(int dir, const char* path, int mode, int flags) asm("faccessat");
int traced_faccessat(int dir, const char* path, int mode, int flags) {
  note_look(dir, path);
  return replaced(traced_faccessat, "faccessat")(dir, path, mode, flags);
}

int traced_eaccess(const char* path, int mode) asm("eaccess");
int traced_eaccess(const char* path, int mode) {
  return traced_faccessat(AT_FDCWD, path, mode, AT_EACCESS);
}
[[gnu::alias("eaccess")]] int traced_euidaccess(const char* path, int mode) asm("euidaccess");

ssize_t traced_readlink(const char* path, char* target, size_t size) asm("readlink");
ssize_t traced_readlink(const char* path, char* target, size_t size) {
  note_look(AT_FDCWD, path);
  return syscall(SYS_readlinkat, AT_FDCWD, path, target, size);
}

int traced_chdir(const char* path) asm("chdir");
int traced_chdir(const char* path) {
  note_look(AT_FDCWD, path);
  return static_cast<int>(syscall(SYS_chdir, path));
}

int traced_execve(const char* path, char* const* argv, char* const* env) asm("execve");
int traced_execve(const char* path, char* const* argv, char* const* env) {
  note_look(AT_FDCWD, path);
  return static_cast<int>(syscall(SYS_execve, path, argv, env));
}

int traced_execv(const char* path, char* const* argv) asm("execv");
int traced_execv(const char* path, char* const* argv) { return traced_execve(path, argv, environ); }

int traced_spawn(pid_t* pid, const char* path, const void* actions, const void* attributes,
                 char* const* argv, char* const* env) asm("posix_spawn");
int traced_spawn(pid_t* pid, const char* path, const void* actions, const void* attributes,
                 char* const* argv, char* const* env) {
  note_look(AT_FDCWD, path);
  return replaced(traced_spawn, "posix_spawn")(pid, path, actions, attributes, argv, env);
}

void* traced_opendir(const char* path) asm("opendir");
void* traced_opendir(const char* path) {
  note_listing(AT_FDCWD, path);
  return replaced(traced_opendir, "opendir")(path);
}

void* traced_fdopendir(int dir) asm("fdopendir");
void* traced_fdopendir(int dir) {
  note_listing(dir, "");
  return replaced(traced_fdopendir, "fdopendir")(dir);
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

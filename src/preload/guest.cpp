// Preloaded into a step's programs on a farm. It leads their absolute paths into the copy of the
// client's files (guest.hpp), and starts their children with the client's loader. So the command is
// the very one that would run on the client, and needs no chroot, which few workers allow.
//
// It uses only the C library, whose names its functions get by `asm` labels as in tracer.cpp.
#include "preload/guest.hpp"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <langinfo.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "preload/notes.hpp"

namespace {

using namespace km::guest;

// What follows `folder` in `path`. Null if it lies elsewhere.
const char* below(const char* path, const char* folder) {
  const size_t size = strlen(folder);
  return strncmp(path, folder, size) == 0 && (path[size] == '/' || path[size] == 0) ? path + size
                                                                                    : nullptr;
}

// A path of the client's, as the worker must be given it.
class Local {
 public:
  explicit Local(const char* path) : path_(path) {
    if (path == nullptr || path[0] != '/') return;
    const char* inside = below(path, kFolder);
    if (inside == nullptr && km::is_of_the_system(path)) return;
    snprintf(text_, sizeof(text_), "%s%s", inside != nullptr ? "." : kRoot,
             inside != nullptr ? inside : path);
    path_ = text_;
  }
  operator const char*() const { return path_; }  // NOLINT(google-explicit-constructor)

 private:
  const char* path_;
  char text_[PATH_MAX + sizeof(kRoot)];
};

template <class Function>
Function* original(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

// Calls `start` with the arguments for the loader. It may follow a vfork, so it uses no heap.
template <class Start>
int with_loader(const char* program, char* const* argv, bool search, Start start) {
  char found[PATH_MAX];
  const char* dirs = search && strchr(program, '/') == nullptr ? getenv("PATH") : nullptr;
  while (dirs != nullptr && *dirs != 0) {
    const int size = static_cast<int>(strcspn(dirs, ":"));
    snprintf(found, sizeof(found), "%.*s/%s", size, dirs, program);
    dirs += size + (dirs[size] == ':' ? 1 : 0);
    if (faccessat(AT_FDCWD, Local(found), X_OK, 0) != 0) continue;
    program = found;
    break;
  }
  const Local path(program);
  size_t count = 0;
  while (argv[count] != nullptr) ++count;
  constexpr size_t kWords = sizeof(kStart) / sizeof(char*);
  auto** words = static_cast<const char**>(alloca((kWords + count + 1) * sizeof(char*)));
  for (size_t i = 0; i <= kWords + count; ++i) words[i] = i < kWords ? kStart[i] : argv[i - kWords];
  words[kWords] = path;
  return start(const_cast<char* const*>(words));
}

int become(char* const* words) { return execve(kLoader, words, environ); }

// GCC finds its parts, and names its headers, from the path that it was started by.
[[gnu::constructor]] void restore_name(int /*argc*/, char** argv) {
  if (const char* path = below(argv[0], kRoot)) argv[0] += path - argv[0];
}

// Set in the assembler, which may read nothing else. No rehearsal has seen its search for an
// `.incbin`, which here could end at a header of that name, and on the client at another file.
const char* assembly = nullptr;

[[gnu::constructor]] void note_assembly(int argc, char** argv) {
  const char* name = basename(argv[0]);
  const char* dash = strrchr(name, '-');
  if (strcmp(dash != nullptr ? dash + 1 : name, "as") == 0) assembly = argv[argc - 1];
}

// The first program is the last to end.
[[gnu::destructor]] void list_folder() {
  dirent** entries = nullptr;
  const int count = scandir(".", &entries, nullptr, alphasort);
  const int fd = openat(AT_FDCWD, kListing, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  for (int i = 0; i < count; ++i) {
    struct stat info{};
    if (fstatat(AT_FDCWD, entries[i]->d_name, &info, 0) == 0 && S_ISREG(info.st_mode))
      dprintf(fd, "%s\n", entries[i]->d_name);
  }
  close(fd);
}

}  // namespace

#define REPLACE(result, name, ...)             \
  result guest_##name(__VA_ARGS__) asm(#name); \
  result guest_##name(__VA_ARGS__)
#define ALSO_FOR_LARGE_FILES(name) \
  [[gnu::alias(#name)]] decltype(guest_##name) guest_##name##64 asm(#name "64")

extern "C" {

REPLACE(int, open, const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return openat(AT_FDCWD, Local(path), flags, mode);
}
REPLACE(FILE*, fopen, const char* path, const char* mode) {
  if (assembly != nullptr && mode[0] == 'r' && strcmp(path, assembly) != 0) {
    errno = ENOENT;
    return nullptr;
  }
  return original<decltype(guest_fopen)>("fopen64")(Local(path), mode);
}
REPLACE(int, stat, const char* path, struct stat* info) {
  return fstatat(AT_FDCWD, Local(path), info, 0);
}
REPLACE(int, lstat, const char* path, struct stat* info) {
  return fstatat(AT_FDCWD, Local(path), info, AT_SYMLINK_NOFOLLOW);
}
// Their names in a program built for glibc 2.32 or older.
REPLACE(int, __xstat, int /*version*/, const char* path, struct stat* info) {
  return guest_stat(path, info);
}
REPLACE(int, __lxstat, int /*version*/, const char* path, struct stat* info) {
  return guest_lstat(path, info);
}
ALSO_FOR_LARGE_FILES(open);
ALSO_FOR_LARGE_FILES(fopen);
ALSO_FOR_LARGE_FILES(stat);
ALSO_FOR_LARGE_FILES(lstat);
ALSO_FOR_LARGE_FILES(__xstat);
ALSO_FOR_LARGE_FILES(__lxstat);

REPLACE(int, access, const char* path, int mode) {
  return faccessat(AT_FDCWD, Local(path), mode, 0);
}

REPLACE(char*, getcwd, char* to, size_t size) {
  if (to == nullptr) return strdup(kFolder);
  if (size >= sizeof(kFolder)) return static_cast<char*>(memcpy(to, kFolder, sizeof(kFolder)));
  errno = ERANGE;
  return nullptr;
}

REPLACE(char*, realpath, const char* path, char* to) {
  const auto resolve = original<decltype(guest_realpath)>("realpath");
  char folder[PATH_MAX];
  char real[PATH_MAX];
  if (syscall(SYS_getcwd, folder, sizeof(folder)) < 0 || resolve(Local(path), real) == nullptr)
    return nullptr;
  const char* inside = below(real, folder[1] == 0 ? "" : folder);
  const char* copied = inside != nullptr && *inside != 0 ? below(inside + 1, kRoot) : nullptr;
  const char* start = inside != nullptr && copied == nullptr ? kFolder : "";
  const char* rest = copied != nullptr ? copied : inside != nullptr ? inside : real;
  char shown[PATH_MAX];
  const int size = snprintf(shown, sizeof(shown), "%s%s", start, rest);
  if (size < PATH_MAX)
    return to == nullptr ? strdup(shown) : static_cast<char*>(memcpy(to, shown, size + 1));
  errno = ENAMETOOLONG;
  return nullptr;
}
REPLACE(char*, __realpath_chk, const char* path, char* to, size_t /*room*/) {
  return guest_realpath(path, to);
}
REPLACE(char*, canonicalize_file_name, const char* path) { return guest_realpath(path, nullptr); }

// GCC chooses its quotes by this, and the worker may lack the client's locale.
REPLACE(const char*, nl_langinfo, nl_item item) {
  const char* locale = item == CODESET ? getenv("LC_CTYPE") : nullptr;
  if (locale != nullptr &&
      (strcasestr(locale, "utf-8") != nullptr || strcasestr(locale, "utf8") != nullptr))
    return "UTF-8";
  return original<decltype(guest_nl_langinfo)>("nl_langinfo")(item);
}

REPLACE(int, execv, const char* program, char* const* argv) {
  return with_loader(program, argv, false, become);
}
REPLACE(int, execvp, const char* program, char* const* argv) {
  return with_loader(program, argv, true, become);
}
// GCC 14 and later.
REPLACE(int, posix_spawnp, pid_t* child, const char* program,
        const posix_spawn_file_actions_t* actions, const posix_spawnattr_t* attributes,
        char* const* argv, char* const* env) {
  return with_loader(program, argv, true, [&](char* const* words) {
    return original<decltype(posix_spawn)>("posix_spawn")(child, kLoader, actions, attributes,
                                                          words, env);
  });
}
[[gnu::alias("posix_spawnp")]] decltype(guest_posix_spawnp) guest_posix_spawn asm("posix_spawn");
}

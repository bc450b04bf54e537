#include "engine/preload.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <set>

#include "base/embedded.hpp"
#include "preload/notes.hpp"

namespace km {
namespace {

constexpr const char* kNotesFile = ".trace";

// In memory, since the cache may forbid running programs, or have a path that LD_PRELOAD cannot
// hold.
const std::string& library_path() {
  static const std::string path = [] {
    const std::string_view library = embedded("preload.so");
    const int fd = memfd_create("kernmill-preload", MFD_CLOEXEC);
    if (fd < 0 || write(fd, library.data(), library.size()) != std::ssize(library))
      throw_errno("load", "the library that traces compilers");
    return fmt::format("/proc/{}/fd/{}", fs::read_symlink("/proc/self").native(), fd);
  }();
  return path;
}

}  // namespace

void use_huge_pages(Environment& env) {
  env["LD_PRELOAD"] = library_path();
  env["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1";
}

void start_trace(Environment& env, const fs::path& dir) {
  write_file(dir / kNotesFile, "");
  env["LD_PRELOAD"] = library_path();
  env[kTraceVariable] = fs::absolute(dir / kNotesFile);
}

Trace read_trace(const fs::path& dir) {
  const std::string notes = try_read_file(dir / kNotesFile).value_or("");
  std::map<TraceNote, std::set<std::string_view>> paths;
  for (size_t at = 0, end = 0; (end = notes.find('\0', at)) != std::string::npos; at = end + 1) {
    std::string_view path = std::string_view(notes).substr(at + 1, end - at - 1);
    while (path.starts_with("./")) path.remove_prefix(2);
    paths[static_cast<TraceNote>(notes[at])].insert(path);
  }
  const auto unwritten = [&](TraceNote kind) {
    Strings list;
    for (const std::string_view path : paths[kind]) {
      if (!paths[TraceNote::written].contains(path)) list.emplace_back(path);
    }
    return list;
  };
  return {unwritten(TraceNote::read), unwritten(TraceNote::missing),
          paths.contains(TraceNote::file_time)};
}

}  // namespace km

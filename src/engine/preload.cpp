#include "engine/preload.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <set>

#include "base/embedded.hpp"
#include "preload/notes.hpp"

namespace km {
namespace {

// Other processes can open it for as long as `fd` is open here.
std::string path_of(int fd) {
  return fmt::format("/proc/{}/fd/{}", fs::read_symlink("/proc/self").native(), fd);
}

// In memory, since the cache may forbid running programs, or have a path that LD_PRELOAD cannot
// hold.
const std::string& library_path() {
  static const std::string path = [] {
    const std::string_view library = embedded("preload.so");
    const int fd = memfd_create("kernmill-preload", MFD_CLOEXEC);
    if (fd < 0 || write(fd, library.data(), library.size()) != std::ssize(library))
      throw_errno("load", "the library that traces compilers");
    return path_of(fd);
  }();
  return path;
}

}  // namespace

void use_huge_pages(Environment& env) {
  env["LD_PRELOAD"] = library_path();
  env["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1";
}

Tracer::Tracer(Environment& env) : notes_(memfd_create("kernmill-trace", MFD_CLOEXEC)) {
  if (!notes_ || ftruncate(notes_.get(), sizeof(TraceNotes)) != 0)
    throw_errno("make room for", "the trace of a compiler");
  env["LD_PRELOAD"] = library_path();
  env[kTraceVariable] = path_of(notes_.get());
}

Trace Tracer::read() const {
  const MappedFile file(path_of(notes_.get()));
  const auto& shared = *reinterpret_cast<const TraceNotes*>(file.bytes().data());
  if (shared.used > sizeof(shared.bytes)) return {};
  const std::string_view notes(shared.bytes, shared.used);
  std::map<TraceNote, std::set<std::string_view>> paths;
  for (size_t at = 0, end = 0; (end = notes.find('\0', at)) != std::string::npos; at = end + 1) {
    std::string_view path = notes.substr(at + 1, end - at - 1);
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
          paths.contains(TraceNote::file_time), paths.contains(TraceNote::listed)};
}

}  // namespace km

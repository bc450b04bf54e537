#include "engine/preload.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <list>
#include <set>

#include "base/embedded.hpp"
#include "preload/notes.hpp"

namespace km {
namespace {

const std::string& library_path() {
  static const std::string path = loadable_path("preload.so");
  return path;
}

}  // namespace

std::string shared_path(const Fd& fd) {
  return fmt::format("/proc/{}/fd/{}", fs::read_symlink("/proc/self").native(), fd.get());
}

// In memory, since the cache may forbid running programs, or have a path that LD_PRELOAD cannot
// hold.
std::string loadable_path(const char* name) {
  static std::list<Fd> open_for_good;
  const std::string_view library = embedded(name);
  const Fd& fd = open_for_good.emplace_back(memfd_create("kernmill-preload", MFD_CLOEXEC));
  if (!fd || write(fd.get(), library.data(), library.size()) != std::ssize(library))
    throw_errno("load", name);
  return shared_path(fd);
}

void use_huge_pages(Environment& env) {
  env["LD_PRELOAD"] = library_path();
  env["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1";
}

Tracer::Tracer(Environment& env) : notes_(memfd_create("kernmill-trace", MFD_CLOEXEC)) {
  if (!notes_ || ftruncate(notes_.get(), sizeof(TraceNotes)) != 0)
    throw_errno("make room for", "the trace of a compiler");
  env["LD_PRELOAD"] = library_path();
  env[kTraceVariable] = shared_path(notes_);
}

Trace Tracer::read() const {
  const MappedFile file(shared_path(notes_));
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
  return {unwritten(TraceNote::read),           unwritten(TraceNote::missing),
          paths.contains(TraceNote::file_time), paths.contains(TraceNote::listed),
          unwritten(TraceNote::folder),         unwritten(TraceNote::program),
          unwritten(TraceNote::library),        unwritten(TraceNote::loader)};
}

}  // namespace km

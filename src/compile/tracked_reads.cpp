#include "compile/tracked_reads.hpp"

#include "formats/tool_output.hpp"

namespace km {
namespace {

constexpr const char* kDepfile = "headers.d";

// The compiler's own list of headers shows whether the trace is whole. It is not if the compiler is
// linked statically, or hands its work to a server.
std::string gap_in(const Trace& trace, const Step& step, const fs::path& dir) {
  const Strings listed = parse_depfile(try_read_file(dir / kDepfile).value_or(""));
  if (listed.empty()) return "the compiler did not list its headers";
  for (const std::string& file : listed) {
    if (!std::ranges::binary_search(trace.read, file))
      return fmt::format("the compiler read {} in a way that cannot be traced", file);
    const Mount* mount = step.mount_of(file);
    const std::string real = step.real_path(file);
    if ((mount == nullptr || mount->seal.empty()) && !real.empty() && !is_file(real))
      return file + " was read, but is no plain file now";
  }
  return trace.used_file_time ? "it uses __TIMESTAMP__, so it runs every time" : "";
}

// GCC asks these about the machine, which the key covers where it matters.
bool is_of_the_system(std::string_view path) {
  return starts_with_any(path, {"/proc/", "/sys/", "/dev/"}) && !path.starts_with("/dev/shm/");
}

Reads traced_reads(const Step& step, const fs::path& dir, Exit& exit, const Trace& trace) {
  const auto searched = take_search_list(exit.output);
  if (!exit.ok()) return {.untracked = "it failed"};
  if (!searched) return {.untracked = "the compiler did not list its include folders"};
  Reads reads{.dirs = *searched, .untracked = gap_in(trace, step, dir)};
  Strings prefixes;
  for (const std::string& folder : reads.dirs) {
    const std::string_view plain =
        std::string_view(folder).substr(folder.starts_with("./") ? 2 : 0);
    prefixes.push_back(fmt::format("{}{}", plain, plain.ends_with('/') ? "" : "/"));
  }
  // What was looked for in one include folder may next be found in any, also in one that is new.
  const auto note_names = [&](const std::string& path) {
    const size_t known = reads.names.size();
    for (const std::string& prefix : prefixes) {
      if (path.starts_with(prefix)) reads.names.push_back(path.substr(prefix.size()));
    }
    return reads.names.size() > known;
  };
  for (const std::string& path : trace.read) {
    note_names(path);
    if (!is_of_the_system(path)) reads.files.push_back(path);
  }
  for (const std::string& path : trace.missing) {
    if (!note_names(path) && !is_of_the_system(path)) reads.files.push_back(path);
  }
  return reads;
}

}  // namespace

void track_reads(Step& step) {
  append(step.argv, {"-MD", "-MF", kDepfile, "-MT", "target", "-Wp,-v"});
  step.traced = true;
  step.inspect = traced_reads;
}

}  // namespace km

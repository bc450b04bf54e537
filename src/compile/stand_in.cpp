#include "compile/stand_in.hpp"

#include <unordered_map>
#include <unordered_set>

#include "compile/gcc_steps.hpp"
#include "compile/source_names.hpp"
#include "compilers/tool_output.hpp"
#include "preload/notes.hpp"

namespace km {
namespace {

constexpr const char* kHeaders = "headers.list";
constexpr const char* kPaths = "paths.list";
constexpr size_t kPathsOutput = 2;

void refuse(Exit& exit, std::string reason) { exit = {.status = 1, .output = std::move(reason)}; }

// What a step has looked for in its own folder, the compiler would have in the working folder.
void track_working_folder(const Step& step, const Trace& trace, Reads& reads, Exit& exit) {
  for (const std::string& name : trace.missing) {
    if (!step.paths.to_real(name).empty()) continue;
    const std::string& path = reads.files.emplace_back(fmt::format("{}/{}", kWorkingMount, name));
    if (is_file(step.paths.to_real(path))) refuse(exit, "it reads ./" + name);
  }
}

void also_inspect(Step& step, std::function<void(const Step&, const fs::path&, Exit&)> more) {
  step.inspect = [first = std::move(step.inspect), more = std::move(more)](
                     const Step& self, const fs::path& dir, Exit& exit, const Trace& trace) {
    Reads reads = first(self, dir, exit, trace);
    if (exit.ok()) track_working_folder(self, trace, reads, exit);
    if (exit.ok()) more(self, dir, exit);
    return reads;
  };
}

// Of a path in a mount.
std::string as_shown(std::string_view path, const PathMap& shown) {
  return shown.to_real(path).substr(shown.mount_of(path)->dir.empty() ? 1 : 0);
}

// A line marker, like `# 1 "/usr/include/stdio.h" 1 3 4`.
struct Marker {
  std::string_view file;
  std::string_view flags;
};

std::vector<Marker> markers_in(std::string_view text) {
  std::vector<Marker> markers;
  for (size_t at = 0; (at = text.find("\n# ", at)) != std::string_view::npos;) {
    ++at;
    const std::string_view line = text.substr(at, text.find('\n', at) - at);
    const size_t start = line.find('"') + 1;
    if (const size_t end = line.rfind('"'); start != 0 && end >= start)
      markers.push_back({line.substr(start, end - start), line.substr(end + 1)});
  }
  return markers;
}

// A system header may include one of the user's, which stays the user's if other code does too.
std::string list_headers(const fs::path& dir, const std::vector<Marker>& markers) {
  std::unordered_map<std::string_view, bool> of_system;
  for (const auto& [file, flags] : markers) {
    if (flags.starts_with(" 1")) of_system.try_emplace(file, true).first->second &= has(flags, "3");
  }
  std::string list;
  for (const std::string& file : parse_depfile(read_text_if_any(dir / kDepfile)))
    list += fmt::format("{} {}\n", of_system[file] ? 'S' : 'U', file);
  return list;
}

// cicc takes no prefix map, and answers questions about a file's name from the markers. As few as
// possible get their real names, so that other text stays the same in every checkout. An `assert`
// asks for its own file. Any other question may be a default argument, and so be about any caller.
void name_files_that_ask(const fs::path& from, const fs::path& to, const PathMap& shown) {
  constexpr std::string_view kQuestion = "__builtin_FILE";
  constexpr std::string_view kOfAssert =
      "__builtin_FILE (), __builtin_LINE (), __extension__ __PRETTY_FUNCTION__)";
  const MappedFile file(from);
  const std::string_view text = file.bytes();
  const std::vector<Marker> markers = markers_in(text);
  std::unordered_set<std::string_view> asking;
  bool any_may_ask = has(text, "__builtin_source_location");
  for (size_t at = 0; (at = text.find(kQuestion, at)) != std::string_view::npos; ++at) {
    const auto next = std::ranges::partition_point(
        markers, [&](const Marker& marker) { return marker.file.data() < text.data() + at; });
    any_may_ask |= !text.substr(at).starts_with(kOfAssert);
    if (next != markers.begin()) asking.insert(std::prev(next)->file);
  }
  AtomicFile named(to);
  size_t done = 0;
  for (const auto& [name, flags] : markers) {
    if (!(any_may_ask || asking.contains(name)) || shown.mount_of(name) == nullptr) continue;
    const auto start = static_cast<size_t>(name.data() - text.data());
    named.write(text.substr(done, start - done));
    named.write(as_shown(name, shown));
    done = start + name.size();
  }
  named.write(text.substr(done));
  named.commit();
}

// The command's own maps were applied to the mounts, and so reach no file outside those.
void require_no_mapped_file(const Step& step, const std::vector<Marker>& markers,
                            const Strings& prefixes, Exit& exit) {
  for (const std::string& prefix : prefixes) {
    for (const auto& [file, flags] : markers) {
      if (file.starts_with(prefix) && step.paths.mount_of(file) == nullptr)
        return refuse(exit, fmt::format("-ffile-prefix-map renames {}, of no -I folder", file));
    }
  }
}

}  // namespace

void stand_in_for_preprocessor(Step& step, const Compile& compile, const std::string& text) {
  if (!compile.stands_in) return;
  const Strings maps = path_map_flags("macro", compile.stands_in->mounts);
  append(step.argv, maps);
  append(step.outputs, {kHeaders, kPaths});
  // They decide whether it is refused, and so belong in its key.
  if (const Strings& prefixes = compile.stands_in->mapped_prefixes; !prefixes.empty())
    step.inputs.push_back({.name = "mapped.list", .text = join(prefixes, "\n")});
  also_inspect(step, [text, maps, prefixes = compile.stands_in->mapped_prefixes](
                         const Step& self, const fs::path& dir, Exit& exit) {
    if (!is_file(dir / text)) write_file(dir / text, "");
    const MappedFile file(dir / text);
    const std::vector<Marker> markers = markers_in(file.bytes());
    require_no_mapped_file(self, markers, prefixes, exit);
    write_file(dir / kHeaders, list_headers(dir, markers));
    // The only ways to a file's name that leave no trace in the text.
    const bool asks = has_any(file.bytes(), {"__builtin_FILE", "__builtin_source_location"});
    write_file(dir / kPaths, asks ? join(maps, "\n") : "");
  });
}

void stand_in_for_compiler(Step& step, const Compile& compile, std::optional<StepId> preprocess) {
  if (!compile.stands_in) return;
  append(preprocess ? step.witnessed_args : step.argv,
         path_map_flags("macro", compile.stands_in->mounts));
  if (preprocess) step.inputs.push_back({kPaths, Output{*preprocess, kPathsOutput}});
  also_inspect(step, [](const Step& self, const fs::path& dir, Exit& exit) {
    for (const std::string& file : parse_depfile(read_text_if_any(dir / kDepfile))) {
      if (is_of_the_system(file.c_str())) refuse(exit, "it includes " + file);
    }
    for (const std::string& name : folder_entries(dir)) {
      if (is_file(dir / name) && name != kDepfile && !contains(self.outputs, name) &&
          std::ranges::count(self.inputs, name, &Input::name) == 0)
        refuse(exit, "it also writes " + name);
    }
  });
}

Output with_asked_names(Graph& graph, const Compile& compile, Output text,
                        const std::string& arch) {
  if (!compile.stands_in) return text;
  const PathMap& shown = compile.stands_in->mounts;
  Step step = compile.new_step("paths", arch);
  step.argv = {"markers", compile.program};
  append(step.argv, path_map_flags("macro", shown));
  step.trial = graph[text.step].trial;
  step.inputs = {{"in.ii", text}};
  step.outputs = {"out.ii"};
  step.action = [shown](const fs::path& dir) {
    name_files_that_ask(dir / "in.ii", dir / "out.ii", shown);
    return std::string();
  };
  return {add_step(graph, std::move(step))};
}

void stand_in_for_cicc(Step& step, const Compile& compile, bool is_cut) {
  if (!compile.stands_in) return;
  Strings library;  // how a message about one of its headers begins
  for (const Mount& mount : compile.stands_in->mounts.mounts) {
    if (is_cut && mount.name.starts_with(compile.cuts.library))
      append(library, {"\n" + mount.name + "/", "\n" + mount.dir + "/"});
  }
  also_inspect(step, [library](const Step& self, const fs::path& dir, Exit& exit) {
    // "_src_" and "_lib_", as PTX spells the text that cicc's own `__builtin_FILE` gives.
    if (has_any(MappedFile(dir / self.outputs[0]).bytes(),
                {"{95, 115, 114, 99, 95, ", "{95, 108, 105, 98, 95, "}))
      refuse(exit, "its device code holds the name of a source");
    // The libraries' headers are no system headers here, and the cut may be what they are blamed
    // for.
    const std::string log = "\n" + exit.output;
    if (std::ranges::any_of(library, [&](const std::string& start) { return has(log, start); }))
      refuse(exit, "there is a message about a header of Torch or Python");
  });
}

void stand_in_for_fatbinary(Step& step, const Compile& compile) {
  if (!compile.stands_in) return;
  const std::string& source = compile.command.source;
  std::ranges::replace(step.argv, "--ident=" + source,
                       "--ident=" + as_shown(source, compile.stands_in->mounts));
}

Strings headers_in(std::string_view list, bool with_system_headers,
                   std::optional<std::string_view> depfile) {
  Strings files;
  std::unordered_set<std::string_view> left_out;
  for (const std::string_view line : lines(list)) {
    if (!depfile) files.emplace_back(line.substr(2));
    if (line.starts_with('S') && !with_system_headers) left_out.insert(line.substr(2));
  }
  if (depfile) files = parse_depfile(*depfile);
  std::erase_if(files, [&](const std::string& file) { return left_out.contains(file); });
  return files;
}

}  // namespace km

#include "compile/stand_in.hpp"

#include <set>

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

// From the line markers that enter them, like `# 1 "/usr/include/stdio.h" 1 3 4`.
std::set<std::string_view> system_headers(std::string_view text) {
  constexpr std::string_view kMarker = "\n# 1 \"";
  std::set<std::string_view> files;
  for (size_t at = 0; (at = text.find(kMarker, at)) != std::string_view::npos;) {
    at += kMarker.size();
    const std::string_view line = text.substr(at, text.find('\n', at) - at);
    if (const size_t end = line.rfind("\" 1 3"); end != std::string_view::npos)
      files.insert(line.substr(0, end));
  }
  return files;
}

std::string list_headers(const fs::path& dir, std::string_view text) {
  const std::set<std::string_view> of_system = system_headers(text);
  std::string list;
  for (const std::string& file : parse_depfile(read_text_if_any(dir / kDepfile)))
    list += fmt::format("{} {}\n", of_system.contains(file) ? 'S' : 'U', file);
  return list;
}

}  // namespace

void stand_in_for_preprocessor(Step& step, const Compile& compile, const std::string& text) {
  if (!compile.stands_in) return;
  const Strings maps = path_map_flags("macro", compile.stands_in->mounts);
  append(step.argv, maps);
  append(step.outputs, {kHeaders, kPaths});
  also_inspect(step, [text, maps](const Step&, const fs::path& dir, Exit&) {
    if (!is_file(dir / text)) write_file(dir / text, "");
    const MappedFile file(dir / text);
    write_file(dir / kHeaders, list_headers(dir, file.bytes()));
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

void stand_in_for_cicc(Step& step, const Compile& compile, bool is_cut) {
  if (!compile.stands_in) return;
  also_inspect(step, [library = is_cut ? compile.cuts.library : ""](
                         const Step& self, const fs::path& dir, Exit& exit) {
    // "_src_" and "_lib_", as PTX spells the text that cicc's own `__builtin_FILE` gives.
    if (has_any(MappedFile(dir / self.outputs[0]).bytes(),
                {"{95, 115, 114, 99, 95, ", "{95, 108, 105, 98, 95, "}))
      refuse(exit, "its device code holds the name of a source");
    // The libraries' headers are no system headers here, and the cut may be what they are blamed
    // for.
    if (!library.empty() && has("\n" + exit.output, "\n" + library))
      refuse(exit, "there is a message about a header of Torch or Python");
  });
}

Strings headers_in(std::string_view list, bool with_system_headers) {
  Strings files;
  for (const std::string_view line : lines(list)) {
    if (line.starts_with('U') || with_system_headers) files.emplace_back(line.substr(2));
  }
  return files;
}

}  // namespace km

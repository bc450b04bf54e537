#include "compile/gcc_steps.hpp"

#include "base/hash.hpp"
#include "compile/portable.hpp"
#include "compile/source_names.hpp"
#include "compile/stand_in.hpp"
#include "compilers/tool_output.hpp"
#include "preload/notes.hpp"

namespace km {
namespace {

constexpr const char* kWitness = "unit.digest";

// The compiler's own list of headers shows whether the trace is whole. It is not if the compiler is
// linked statically, or hands its work to a server.
std::string gap_in(const Trace& trace, const Step& step, const fs::path& dir) {
  const Strings listed = parse_depfile(try_read_file(dir / kDepfile).value_or(""));
  if (listed.empty()) return "the compiler did not list its headers";
  for (const std::string& file : listed) {
    if (!std::ranges::binary_search(trace.read, file))
      return fmt::format("the compiler read {} in a way that cannot be traced", file);
    const Mount* mount = step.paths.mount_of(file);
    const std::string real = step.paths.to_real(file);
    if ((mount == nullptr || mount->seal.empty()) && !real.empty() && !is_file(real))
      return file + " was read, but is no plain file now";
  }
  if (trace.listed_folder) return "it tries a whole folder of precompiled headers";
  return trace.used_file_time ? "it uses __TIMESTAMP__ or the time of day, so it runs every time"
                              : "";
}

// If one of them gives way to a copy, two names of one file become twins.
void note_links_to(const std::string& file, const Step& step, Reads& reads) {
  for (fs::path path = file; path.has_relative_path(); path = path.parent_path()) {
    if (fs::is_symlink(step.paths.to_real(path.native())))
      reads.files.push_back(path.native() + "/");
  }
}

// For `#pragma once`, GCC takes two files with the same text and time for one. Keys hold no times.
void note_twins(const Trace& trace, const Step& step, Reads& reads) {
  std::multimap<uintmax_t, std::string> by_size;
  for (const std::string& file : trace.read) {
    if (!starts_with_any(file, {"_src", "/"}) || file.starts_with("/usr/") ||
        is_of_the_system(file.c_str()))
      continue;
    const std::string real = step.paths.to_real(file);
    std::error_code unreadable;
    const uintmax_t size = fs::file_size(real, unreadable);
    if (unreadable) continue;
    auto [other, end] = by_size.equal_range(size);
    const std::string text = other == end ? "" : try_read_file(real).value_or("");
    for (; other != end && has(text, "once"); ++other) {
      const std::string first = step.paths.to_real(other->second);
      if (text != try_read_file(first)) continue;
      if (fs::canonical(first, unreadable) != fs::canonical(real, unreadable)) {
        reads.untracked =
            fmt::format("{} has the text of {}, so their times matter", file, other->second);
        return;
      }
      for (const std::string& name : {file, other->second}) note_links_to(name, step, reads);
    }
    by_size.emplace(size, file);
  }
}

Reads traced_reads(const Step& step, const fs::path& dir, Exit& exit, const Trace& trace) {
  const auto searched = take_search_list(exit.output);
  if (!exit.ok()) return {.untracked = "it failed"};
  if (!searched) return {.untracked = "the compiler did not list its include folders"};
  Reads reads{.dirs = *searched, .untracked = gap_in(trace, step, dir)};
  if (reads.untracked.empty()) note_twins(trace, step, reads);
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
    // GCC asks such files about the machine, which the key covers where it matters.
    if (!is_of_the_system(path.c_str())) reads.files.push_back(path);
  }
  for (const std::string& path : trace.missing) {
    if (!note_names(path) && !is_of_the_system(path.c_str())) reads.files.push_back(path);
  }
  return reads;
}

// Cells differ in defines and include folders that most units never use, such as the extension's
// id. The digest of the preprocessed text witnesses what those did to this unit, so it stands for
// them in the compile's key. What the text has lost, such as columns and comments, is in the files
// that the compile itself is seen to read.
Output add_witness(Graph& graph, const Compile& compile, const Flags& witnessed) {
  const Invocation& command = compile.command;
  Step step = compile.new_step("preprocess");
  run_gcc_tracked(step, compile, command.with({"-E", command.source, "-o", "unit.ii"}));
  step.outputs = {kWitness};
  step.seconds = 0.5;
  Strings unkeyed = words_of(witnessed);
  if (compile.stands_in) append(unkeyed, path_map_flags("macro", compile.stands_in->mounts));
  step.inspect = [flags = sha256_parts(unkeyed), is_c = command.language == Language::c](
                     const Step& self, const fs::path& dir, Exit& exit, const Trace& trace) {
    Reads reads = traced_reads(self, dir, exit, trace);
    // Where the compile may take other branches than this run did, every flag counts.
    std::string witness = flags;
    if (exit.ok()) {
      const MappedFile text(dir / "unit.ii");
      // In C these define macros, but before GCC 14 not under -E.
      const bool steers =
          is_c && has_any(text.bytes(), {"#pragma GCC target", "#pragma GCC optimize"});
      witness = sha256_parts({sha256(text.bytes()), exit.output, steers ? flags : ""});
    }
    write_file(dir / kWitness, witness);
    // The compile gives the verdict and the messages.
    exit.status = 0;
    exit.output.clear();
    return reads;
  };
  stand_in_for_preprocessor(step, compile, "unit.ii");
  return {add_step(graph, std::move(step))};
}

}  // namespace

void run_gcc_tracked(Step& step, const Compile& compile, Strings argv) {
  step.argv = std::move(argv);
  if (step.kind != "preprocess") append(step.argv, debug_path_flags(compile));
  append(step.argv, {"-MD", "-MF", kDepfile, "-MT", "target", "-Wp,-v"});
  step.tool += native_cpu(step.argv);
  step.inputs.insert(step.inputs.begin(), compile.generated.begin(), compile.generated.end());
  step.traced = true;
  step.inspect = traced_reads;
}

// A unit with Torch's headers needs about this many KiB in all, so GCC need not collect garbage.
Strings quicker_gcc_flags(const Flags& flags) {
  if (!spelling_of(flags, kShowsCommand).empty()) return {};
  return {"--param=ggc-min-heapsize=1572864"};
}

Output add_gcc_steps(Graph& graph, const Compile& compile) {
  Invocation command = compile.command;
  const Strings mode{"-c", command.source, "-o", "unit.o"};
  Step step = compile.new_step(command.language == Language::c ? "cc" : "cxx");
  step.outputs = {"unit.o"};
  step.seconds = 15;
  step.memory = uint64_t{3} << 29;
  step.uncached = reason_to_run_whole(compile.blank, command.flags);
  if (!step.uncached.empty()) {
    step.argv = command.with(mode);
    append(step.argv, debug_path_flags(compile));
    step.inputs = compile.generated;
    return {add_step(graph, std::move(step))};
  }
  step.portable = portable_gcc(command);
  std::optional<StepId> preprocess;
  if (!compile.shares_object || !spelling_of(command.flags, kShowsDefines).empty()) {
    // Steps of equal key run one after another, which suits only quick ones.
    step.tool += compile.framework_seal;
    // For its list of headers.
    if (compile.stands_in) step.inputs = {{kWitness, add_witness(graph, compile, {})}};
  } else {
    // Only the leading ones, so that all keep their order. Folders that the assembler searches
    // stay in the key.
    const auto end = std::ranges::find_if_not(command.flags, [](const Flag& flag) {
      return flag.has(kDefines | kSearches | kSearchesMore);
    });
    const auto moved = std::stable_partition(command.flags.begin(), end,
                                             [](const Flag& flag) { return flag.has(kSearches); });
    const Flags witnessed(moved, end);
    command.flags.erase(moved, end);
    preprocess = add_witness(graph, compile, witnessed).step;
    step.inputs = {{kWitness, Output{*preprocess}}};
    step.witnessed_args = words_of(witnessed);
  }
  append(command.driver, quicker_gcc_flags(command.flags));
  run_gcc_tracked(step, compile, command.with(mode));
  stand_in_for_compiler(step, compile, preprocess);
  if (compile.stands_in) step.outputs.emplace_back(kDepfile);
  return {add_step(graph, std::move(step))};
}

}  // namespace km

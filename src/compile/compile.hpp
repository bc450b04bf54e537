// The only way into this folder: turns compile commands into steps. It knows of no project.
//
// A C or C++ command becomes a compile, and mostly a preprocessing step that lets cells share it
// (gcc_steps.hpp). For a CUDA command nvcc is asked what it would run, and each of those tools
// becomes a step (nvcc_steps.hpp), with cuts between them (cut_steps.hpp). A command whose reads
// cannot be tracked runs as it is, and is not cached.
#pragma once

#include "compilers/invocation.hpp"
#include "cut/cut.hpp"
#include "engine/diagnostics.hpp"
#include "engine/scheduler.hpp"

namespace km {

// A unit that could not take the quickest way.
struct Fallback {
  std::string cell;
  std::string unit;
  std::string reason;
  std::string shortcut = "sharing";  // or "narrowing", "slicing"
  std::string arch;                  // "compute_90", if that arch was the cause
  std::string project;
  std::string logged;  // the reason with the paths that steps use, which suits any checkout
  bool operator==(const Fallback&) const = default;
};

// Gives `fallback`, which has its `logged`, the cell, project and real paths of `step`.
Fallback placed_in(const Step& step, Fallback fallback);

// What compiles have to tell the user. It grows while their steps run.
struct CompileNotes {
  std::vector<Fallback> fallbacks;
  Strings messages;  // nvcc's warnings about its options
};

// The folders that an object is to name.
struct ShownPaths {
  PathMap mounts;  // an empty `dir` is the working folder
  std::string working_folder;
  Strings mapped_prefixes;  // of the -ffile-prefix-map flags that these folders stand for
};

struct Compile {
  Invocation command;
  // What all its steps start from: their labels, paths, environment and host compiler. Its first
  // mount holds the sources. If it is uncached, the command runs as it is.
  Step blank;
  std::vector<Input> generated;  // headers that lie in no mount
  std::string toolkit;           // identifies nvcc's tools, by content
  std::string program;           // identifies kernmill itself
  Cuts cuts;
  // Tells the command from others for the same source in one cell. Without it, cicc is not probed.
  std::string subject;
  std::string torch_headers;   // their folder, if it may have ATen's
  std::string framework_seal;  // sets cells apart that cannot share an object
  bool shares_object = true;   // false if no other cell or commit could give the same one
  CompileNotes* notes = nullptr;
  bool real_paths = false;  // in debug and line information; see source_names.hpp
  fs::path kept;            // takes the files that flags like --keep leave, if it is set
  // Set if it takes the place of another build system's command; see stand_in.hpp.
  std::optional<ShownPaths> stands_in;

  Step new_step(std::string kind, std::string detail = {}) const;
};

// Adds each compile's steps in turn, and returns their objects, which the last steps make. Asks
// nvcc for its plans first, through the cache. Each `notes` must outlive the graph's run.
std::vector<Output> add_compiles(Graph& graph, const std::vector<Compile>& compiles,
                                 StepCache& cache, const RunOptions& options);

// Why the compiler must run whole and uncached, or empty.
std::string reason_to_run_whole(const Step& blank, const Flags& flags);
// Identifies this kind of CPU if `argv` asks for its instructions, and is otherwise empty.
std::string native_cpu(const Strings& argv);
// For `Step::trouble`.
Trouble compiler_trouble(std::string_view log);

}  // namespace km

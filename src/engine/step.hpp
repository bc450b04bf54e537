// A step is one tool run, in an empty folder that holds only its inputs and mounts. Its command
// names them by relative paths, so neither its key nor its output depends on where the project or
// a toolchain lives.
#pragma once

#include <deque>
#include <memory>

#include "base/path_map.hpp"
#include "engine/preload.hpp"

namespace km {

using StepId = size_t;
struct Step;
// A step depends only on earlier ones. References stay valid as it grows.
using Graph = std::deque<Step>;

struct Output {
  StepId step = 0;
  size_t index = 0;
};

// An input inside a mount replaces the file at that path.
struct Input {
  std::string name;
  std::optional<Output> from;
  std::string text;  // the content, if no step makes it
};

// What a finished step looked at besides its inputs, by the paths that it used.
struct Reads {
  // Files that it read, or that it would have read had they existed. With a final slash, a path of
  // which only its kind counts: its type, its permissions, and where it links to.
  Strings files;
  // It may have looked for any of `names` in any of `dirs`.
  Strings dirs;
  Strings names;
  // If set, why the result depends on more than this and cannot be reused.
  std::string untracked;
};

// A cause of failure that is not in the step's input, and may be over by the next try.
enum class Trouble { none, out_of_memory, terminated };

// A run that stops before a step's costly part (probe.hpp). It gives the step's other outputs as
// they would be, and a witness in place of the first: equal witnesses mean equal first outputs.
struct Probe {
  Strings args;         // follow the step's own
  std::string subject;  // equal for steps whose witnesses may well be
  std::string mark;     // a file that a whole run is done with once it has got as far
};

// How to learn what a program needs on another machine (farm/parcel.hpp).
struct Portable {
  // In place of the step's arguments, they start those of its programs that a rehearsal does not.
  Strings greeting;
  // After the step's arguments, they make it quick, yet read the same files. None if it reads only
  // its inputs.
  Strings rehearsal;
  // What the rehearsal reads in place of these inputs, which then need not be fetched.
  std::map<std::string, std::string> stand_ins;
  // The files that `inspect` reads. Other outputs stay where they were made.
  Strings inspected;
};

struct Step {
  // Where it belongs, for people and for its history. None of these is in the key.
  std::string kind;    // "ptxas"
  std::string scope;   // the project's name
  std::string origin;  // its folder
  std::string cell;    // the variant
  std::string unit;    // the source; one failure stops the unit's other steps in this cell
  std::string detail;  // "sm_90"

  std::string tool;  // identifies the programs by content
  Strings argv;
  // Follow the program's name, but are not in the key: an input must hold all that they decide.
  Strings witnessed_args;
  Environment env;
  std::vector<Input> inputs;
  Strings outputs;
  PathMap paths;  // not part of the key: what counts is what the step read from the mounts
  // Must succeed first, though no output of theirs is read.
  std::vector<StepId> after;

  // Runs in place of a program; `argv` must then hold all that decides its result.
  // It returns warnings and fails by throwing an Error.
  std::function<std::string(const fs::path& dir)> action;
  // Called in the step's folder after the program has ended. May edit the log.
  std::function<Reads(const Step&, const fs::path& dir, Exit& exit, const Trace&)> inspect;
  // Whether `inspect` is told which files its programs opened.
  bool traced = false;
  bool huge_pages = false;
  // Reads the log of a failure. A driver outlives its killed child, and says so in its own words.
  Trouble (*trouble)(std::string_view log) = nullptr;
  // If set, why it is never cached or shared.
  std::string uncached;
  // Only for a program that reads nothing but its inputs.
  std::optional<Probe> probe;
  // If set, a farm may run it.
  std::shared_ptr<const Portable> portable;
  // It finds most mistakes in a source, and so starts before its unit's other steps.
  bool checks_source = false;

  // Part of a shortcut. If it fails it is declined: silently, for good, and with every step that
  // needs it, up to those that have a fallback.
  bool trial = false;
  // Adds the steps to take its place, which need no earlier ones, and returns the one that has its
  // outputs. `cause` is the trial that failed.
  std::function<StepId(Graph&, const Step& cause, const std::string& log)> fallback;
  std::optional<StepId> replaced_by;  // set by the scheduler

  // Guesses, until it has been measured.
  double seconds = 0.1;
  uint64_t memory = uint64_t{64} << 20;

  std::string label() const;
  // Equal for the steps of one unit in one cell.
  std::string unit_id() const;
  // Those of `after`, then the makers of its inputs.
  std::vector<StepId> needs() const;
  // The same, or only the step that has taken its place.
  std::vector<StepId> dependencies() const {
    return replaced_by ? std::vector{*replaced_by} : needs();
  }
};

inline StepId add_step(Graph& graph, Step step) {
  graph.push_back(std::move(step));
  return graph.size() - 1;
}

}  // namespace km

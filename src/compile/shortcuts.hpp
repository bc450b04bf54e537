// What the steps of narrowing and slicing have in common.
#pragma once

#include "compile/commands.hpp"
#include "cut/unit_text.hpp"

namespace km {

// A unit that could not take the quickest way.
struct Fallback {
  std::string cell;
  std::string unit;
  std::string reason;
  std::string shortcut = "sharing";  // or "narrowing", "slicing"
  std::string arch;                  // "compute_90", if it concerns only one
  std::string project;
  std::string logged;  // the reason with the paths that steps use, which suits any checkout
  bool operator==(const Fallback&) const = default;
};

// Gives `fallback`, which has its `logged`, the cell, project and real paths of `target`.
Fallback placed_in(const Target& target, Fallback fallback);

// A unit and the shortcuts that it may try. What it refers to must outlive the graph's run.
struct UnitBuild {
  const Target& target;
  const Unit& unit;
  std::vector<Fallback>& fallbacks;
  bool narrow = false;
  bool slice = false;

  void fall_back(const std::string& shortcut, const std::string& reason,
                 const std::string& arch = {}) const;
  // With the reason of a trial that failed.
  void fall_back(const std::string& shortcut, const Step& cause, const std::string& log,
                 const std::string& arch = {}) const;
  // For another try, after that trial.
  UnitBuild without_narrowing(const Step& cause, const std::string& log) const;
};

// Leaves out the shortcuts that the user or the unit's flags rule out.
UnitBuild plan_unit_build(const Target& target, const Unit& unit, std::vector<Fallback>& fallbacks);

// Whether any of the unit's flags, or any that one of them forwards, begins so. Returns it.
std::string flag_like(const Target& target, const Unit& unit,
                      std::initializer_list<std::string_view> prefixes);

HeaderRoots header_roots(const Target& target);
// A trial that runs in kernmill itself, and is keyed by this very program and by `header_roots`.
Step new_cutting_step(const UnitBuild& build, const std::string& kind, const std::string& detail);
// For the step that compiles a unit's narrowed host code.
Strings narrowed_compile_flags(const UnitBuild& build);
// Returns `preprocessed` itself if the unit is not to be narrowed.
Output add_narrowing(Graph& graph, const UnitBuild& build, Output preprocessed,
                     const std::string& detail);

}  // namespace km

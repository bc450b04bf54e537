// Which shortcuts a unit may try, and the record of those that it gave up.
#pragma once

#include "compile/commands.hpp"
#include "cut/cut.hpp"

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

// Gives `fallback`, which has its `logged`, the cell, project and real paths of `target`.
Fallback placed_in(const Target& target, Fallback fallback);

// A unit and the shortcuts that it may try. What it refers to must outlive the graph's run.
struct UnitBuild {
  const Target& target;
  const Unit& unit;
  std::vector<Fallback>& fallbacks;
  Cuts cuts;

  void fall_back(const std::string& shortcut, const std::string& reason,
                 const std::string& arch = {}) const;
  // For another try, with the text whole.
  UnitBuild without_cuts(const std::string& reason, const std::string& arch = {}) const;
  // The same, after a trial has failed.
  UnitBuild without_cuts(const Step& cause, const std::string& log) const;
};

// For a CUDA unit. Leaves out the cuts that the user or the unit's flags rule out, and both if it
// seems to include no header of the framework, since there is then little to gain.
UnitBuild plan_cuts(const Target& target, const Unit& unit, bool includes_framework,
                    std::vector<Fallback>& fallbacks);

}  // namespace km

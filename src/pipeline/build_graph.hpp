#pragma once

#include "pipeline/link_steps.hpp"

namespace km {

struct BuildGraph {
  Graph steps;
  std::vector<std::optional<Linked>> libraries;  // for each goal; none for a noarch one
  // For each goal, one for each unit. None if it has the library of an earlier goal.
  std::vector<std::vector<Output>> objects;
  CompileNotes notes;
};

// False for a goal that has no units, or that has the library of an earlier one.
bool compiles_units(const std::vector<Goal>& goals, size_t goal);
// Of the goals that compile theirs.
size_t count_units(const std::vector<Goal>& goals);

// One graph for all goals. The steps refer to `build` and to `goals`, which must stay where
// they are.
void make_build_graph(BuildGraph& build, const std::vector<Goal>& goals, StepCache& cache,
                      const RunOptions& options);
// The same without the units. One step stands for all objects of a goal, and is to be settled
// with Scheduler::provide.
void make_link_graph(BuildGraph& build, const std::vector<Goal>& goals, FileDigests& digests);

}  // namespace km

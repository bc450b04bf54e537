#pragma once

#include "compile/link_steps.hpp"
#include "compile/shortcuts.hpp"
#include "engine/scheduler.hpp"

namespace km {

struct BuildGraph {
  Graph steps;
  std::vector<std::optional<Linked>> libraries;  // for each target; none for a noarch one
  // For each target, one for each unit. None if it has the library of an earlier target.
  std::vector<std::vector<Output>> objects;
  std::vector<Fallback> fallbacks;  // grows while the steps run
  Strings messages;                 // nvcc's warnings about its options
};

// False for a target that has no units, or that has the library of an earlier one.
bool compiles_units(const std::vector<Target>& targets, size_t target);
// Of the targets that compile theirs.
size_t count_units(const std::vector<Target>& targets);

// A unit, and where its steps leave what they have to report.
struct UnitRequest {
  const Target& target;
  const Unit& unit;
  std::vector<Fallback>& fallbacks;
  Strings& messages;
};

// Adds each unit's steps in turn, and returns their objects, which the last steps make. Asks nvcc
// for its plans first, through the cache.
std::vector<Output> add_units(Graph& graph, const std::vector<UnitRequest>& units, StepCache& cache,
                              const RunOptions& options);

// One graph for all targets. The steps refer to `build` and to `targets`, which must stay where
// they are.
void make_build_graph(BuildGraph& build, const std::vector<Target>& targets, StepCache& cache,
                      const RunOptions& options);
// The same without the units. One step stands for all objects of a target, and is to be settled
// with Scheduler::provide.
void make_link_graph(BuildGraph& build, const std::vector<Target>& targets, FileDigests& digests);

}  // namespace km

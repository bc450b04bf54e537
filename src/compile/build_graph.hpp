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

// One graph for all targets. Asks nvcc for its plans first, through the cache.
// The steps refer to `build` and to `targets`, which must stay where they are.
void make_build_graph(BuildGraph& build, const std::vector<Target>& targets, StepCache& cache,
                      const RunOptions& options);

}  // namespace km

#pragma once

#include "compile/link_steps.hpp"
#include "engine/scheduler.hpp"

namespace km {

// A unit that could not take the usual way.
struct Fallback {
  std::string cell;
  std::string unit;
  std::string reason;
  std::string shortcut = "sharing";  // or "narrowing", "slicing"
  std::string arch;                  // "compute_90", if it concerns only one
};

struct BuildGraph {
  Graph steps;
  std::vector<std::optional<Linked>> libraries;  // for each target; none for a noarch one
  std::vector<std::vector<Output>> objects;      // for each target, one for each unit
  std::vector<Fallback> fallbacks;
  Strings messages;  // nvcc's warnings about its options
};

// One graph for all targets. Asks nvcc for its plans first, through the cache.
BuildGraph make_build_graph(const std::vector<Target>& targets, StepCache& cache,
                            const RunOptions& options);

}  // namespace km

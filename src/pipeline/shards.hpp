// Which of N machines runs which step.
//
// Keys are known only as the graph runs, and shards cannot wait for each other: they may run one
// after another. So the division is made from the manifests and sources alone. Steps that might
// turn out equal, which are those of one source under one compiler in every cell, stay together.
// A wrong forecast costs balance or repeats a step. It cannot change what is built, since the last
// build runs whatever the cache lacks.
#pragma once

#include "pipeline/build_graph.hpp"

namespace km {

class ShardPlan {
 public:
  // With `verify`, each shard checks its own units.
  ShardPlan(const std::vector<Goal>& goals, unsigned count, bool verify);

  // Shards count from 0. A unit is named by its goal's index and its own.
  bool has_part(size_t goal, size_t unit, unsigned shard) const;
  // Who runs a step of that unit. Nobody, if it is left to the last build.
  std::optional<unsigned> shard_of(const Step& step, size_t goal, size_t unit) const;
  // Learns whose unit each step is, for `share`. `build` has the steps of --verify, if any.
  void place(const BuildGraph& build);
  // The result refers to this plan.
  Share share(unsigned shard) const;
  // The sources that it compiles, in whole or in part.
  Strings sources(unsigned shard) const;
  // Its part of the forecast work, from 0 to 1.
  double fraction(unsigned shard) const;
  // Equal on machines that divide the work alike.
  const std::string& digest() const { return digest_; }

 private:
  struct Placement {
    std::string source;
    std::map<int, unsigned> shards;  // by arch; 0 stands for the host
  };

  using Place = std::pair<size_t, size_t>;  // goal, unit

  void mark(const Graph& graph, StepId step, Place place);

  bool verify_;
  std::map<Place, Placement> placements_;
  std::vector<std::optional<Place>> place_of_;  // by step; none for a link's
  std::vector<uint64_t> loads_;
  std::string digest_;
};

}  // namespace km

// Which of N machines runs which step.
//
// Keys are known only as the graph runs, and shards cannot wait for each other: they may run one
// after another. So the division is made from the manifests and sources alone. Steps that might
// turn out equal, which are those of one source under one compiler in every cell, stay together.
// A wrong forecast costs balance or repeats a step. It cannot change what is built, since the last
// build runs whatever the cache lacks.
#pragma once

#include "compile/build_graph.hpp"

namespace km {

class ShardPlan {
 public:
  // With `verify`, `build` has the steps of --verify, and each shard checks its own units.
  ShardPlan(const std::vector<Target>& targets, const BuildGraph& build, unsigned count,
            bool verify);

  // `shard` counts from 0. The result refers to this plan.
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

  void mark(const Graph& graph, StepId step, size_t placement);
  std::optional<unsigned> shard_of(const Step& step, StepId planned) const;

  bool verify_;
  std::vector<Placement> placements_;                // one for each unit of each target
  std::vector<std::optional<size_t>> placement_of_;  // by step; none for a link's
  std::vector<uint64_t> loads_;
  std::string digest_;
};

}  // namespace km

// Compiles the units of a large build a wave at a time, so that its memory is that of one wave.
//
// A graph has some thirty steps for each CUDA unit of each cell, and a large library has millions.
// So a binary or a unit whose summary holds adds no step, whether an earlier build left that or an
// earlier cell of this one. The other units fill a graph, which is run, summed up and dropped.
#pragma once

#include "engine/progress.hpp"
#include "pipeline/shards.hpp"

namespace km {

struct WaveOptions {
  size_t units = 1000;  // in a wave
  bool summaries = true;
  // Otherwise a summary of a whole binary is taken without a look at each of its objects, which
  // nothing reads if the link is cached too.
  bool check_objects = false;
  // If set, only the steps of that shard run, and there are no objects.
  const ShardPlan* plan = nullptr;
  unsigned shard = 0;
};

// Whether there are enough units for waves to pay.
bool wants_waves(const std::vector<Goal>& goals, const WaveOptions& options);

class Waves {
 public:
  Waves(const std::vector<Goal>& goals, StepCache& cache, const RunOptions& limits,
        const WaveOptions& options, Progress& progress);
  ~Waves();

  // True if every step succeeded. Adds to the fallbacks and messages of `build`. Throws what
  // Scheduler::run does.
  bool run(BuildGraph& build);
  // The blobs of a goal's objects. Nothing unless it has them all.
  std::optional<Strings> objects(size_t goal) const;
  // At least this many are still to run.
  size_t steps_left() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace km

// `--executor slurm`: shards as the tasks of a job array. Each is this program with `--shard`.
#pragma once

#include "pipeline/machines.hpp"
#include "pipeline/shards.hpp"

namespace km {

struct SlurmPlan {
  const char* command = nullptr;  // "build" or "wheel"
  fs::path project;               // the first, which every node sees
  const ShardPlan& division;
  Scheduler& scheduler;  // of the whole build, to learn what the caches have
};

struct SlurmResult {
  bool go_on = true;  // the build is to be finished on this machine
  Value report;
  Value verify;  // the sum of the shards' reports on --verify
};

// Submits the shards that have work, after `finish_uploads`. Submits a lost one again, and throws
// an Error if it keeps being lost. However it ends, it leaves no job behind.
SlurmResult run_on_slurm(const SlurmPlan& plan, const CellOptions& options,
                         const Machines& machines, const std::function<void()>& finish_uploads);

}  // namespace km

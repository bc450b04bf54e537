// `--executor slurm`: shards as the tasks of a job array. Each is this program with `--shard`.
#pragma once

#include "cli/machines.hpp"

namespace km::cli {

struct SlurmPlan {
  const char* command = nullptr;  // "build" or "wheel"
  fs::path project;               // the first, which every node sees
  std::vector<unsigned> shards;   // those that have work, from 1
  std::string digest;             // of the division
};

struct SlurmResult {
  bool complete = true;  // no step failed
  Value report;
  Value verify;  // the sum of the shards' reports on --verify
};

// Submits a lost shard again, and throws an Error if it keeps being lost. However it ends, it
// leaves no job behind.
SlurmResult run_on_slurm(const SlurmPlan& plan, const CellOptions& options,
                         const Machines& machines);

}  // namespace km::cli

// Job arrays on a Slurm cluster, through sbatch, squeue, sinfo and scancel.
#pragma once

#include "base/process.hpp"

namespace km {

// For each task.
struct SlurmRequest {
  unsigned cpus = 0;
  uint64_t memory = 0;
  Strings options;  // for sbatch
};

// Throws InputError if this machine has no Slurm client.
void require_slurm();
// Fills in what is 0, with no more than the smallest node has. Memory stays 0 on a cluster that
// does not count it.
SlurmRequest with_slurm_defaults(SlurmRequest request);

struct SlurmState {
  std::string name;    // like "PENDING"; empty once Slurm has forgotten the task
  std::string reason;  // why it waits
  bool ended() const;
};

class SlurmArray {
 public:
  // Each task runs `command`, a script and its arguments.
  SlurmArray(SlurmRequest request, Strings command, Environment env);
  SlurmArray(const SlurmArray&) = delete;
  SlurmArray& operator=(const SlurmArray&) = delete;
  // Cancels every task, also after an interrupt, unless `release` was called.
  ~SlurmArray();

  // Returns the job's id. A task may be submitted again.
  std::string submit(const std::vector<unsigned>& tasks);
  // Of each task's latest submission. Nothing if the controller does not answer.
  std::optional<std::map<unsigned, SlurmState>> states() const;
  void release() { submitted_ = false; }

 private:
  SlurmRequest request_;
  Strings command_;
  Environment env_;
  // Selects our jobs by a name of their own, which covers one whose id an interrupt kept from us.
  Strings selection_;
  std::string name_;
  std::map<unsigned, std::string> jobs_;
  bool submitted_ = false;
};

}  // namespace km

// Runs one step, unless another process has just done so, and stores its result.
#pragma once

#include "engine/history.hpp"
#include "engine/runner.hpp"
#include "engine/step_cache.hpp"

namespace km {

struct Attempt {
  enum class End {
    ran,
    cached,  // another process finished it meanwhile
    failed,
    out_of_memory,
    stopped,     // through Control or an interrupt
    lost_input,  // a blob has vanished
  };
  End end = End::failed;
  StepResult result;
  Cost cost;
  std::string untracked;               // why the result was not stored
  std::optional<Footprint> footprint;  // under which it is stored
  bool only_probed = false;
  bool helps_kin = false;  // they may now need only a probe
};

struct Job {
  const Step& step;
  StepKey key;
  Strings inputs;
  fs::path dir;  // made here, and removed again
  Runner& runner;
  uint64_t memory = 0;
};

// `inputs` holds the digest of each of the step's inputs.
Action action_of(const Job& job, const Strings& inputs);

Attempt execute(const Job& job, StepCache& cache, Control& control);

}  // namespace km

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
    came_back,   // from the farm, without a result; the log says why
  };
  End end = End::failed;
  StepResult result;
  Cost cost;
  std::string untracked;               // why the result was not stored
  std::optional<Footprint> footprint;  // under which it is stored
  bool remote = false;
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
  bool remote = false;  // the runner is a farm
  bool rival = false;   // of a try on the farm, which holds the step's lock
};

// `inputs` holds the digest of each of the step's inputs.
Action action_of(const Job& job, const Strings& inputs);

Attempt execute(const Job& job, StepCache& cache, Control& control);

}  // namespace km

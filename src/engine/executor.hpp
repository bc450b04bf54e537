// Runs one step on this machine and stores its result.
#pragma once

#include <atomic>

#include "engine/history.hpp"
#include "engine/step_cache.hpp"

namespace km {

// Shared between a running step and the scheduler.
struct Control {
  std::atomic<uint64_t> memory{0};
  std::atomic<bool> stop{false};
};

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
};

struct Job {
  const Step& step;
  StepKey key;
  Strings inputs;
  fs::path dir;  // made here, and removed again
};

Attempt execute(const Job& job, StepCache& cache, Control& control);

}  // namespace km

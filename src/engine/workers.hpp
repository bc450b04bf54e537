// The steps that are running, each on a thread that only executes it.
#pragma once

#include <array>
#include <chrono>
#include <condition_variable>
#include <list>
#include <thread>

#include "engine/executor.hpp"

namespace km {

// All but `wake` is for one thread.
class Workers {
 public:
  struct Running {
    StepId id = 0;
    bool remote = false;
    std::chrono::steady_clock::time_point started = std::chrono::steady_clock::now();
    Control control;
    std::optional<Attempt> attempt;  // under the mutex
    std::jthread thread;
  };

  explicit Workers(StepCache& cache) : cache_(cache) {}
  ~Workers() { stop_all(); }

  // The oldest first.
  const std::list<Running>& running() const { return running_; }
  size_t count(bool remote) const { return counts_[remote ? 1 : 0]; }
  void start(StepId id, Job job);
  void stop(const std::function<bool(const Running&)>& chosen);
  void stop_all();
  // Stops a step if those on this machine have outgrown `budget` bytes.
  void shed_load(uint64_t budget);
  // Returns those that have ended: as soon as there is one or `wake` is called, or after a moment.
  std::vector<std::pair<StepId, Attempt>> wait();
  void wake();

 private:
  StepCache& cache_;
  std::array<size_t, 2> counts_{};
  std::mutex mutex_;
  std::condition_variable changed_;
  bool woken_ = false;          // under the mutex
  std::list<Running> running_;  // last, so that its threads end before what they use
};

}  // namespace km

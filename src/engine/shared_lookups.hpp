// Questions to the shared cache, whose answers arrive on other threads and are collected by one.
#pragma once

#include <condition_variable>

#include "engine/shared_cache.hpp"

namespace km {

class SharedLookups {
 public:
  // `on_answer` is called on the thread that has one.
  explicit SharedLookups(std::function<void()> on_answer) : on_answer_(std::move(on_answer)) {}
  // Waits for every answer, since the questions refer to their steps.
  ~SharedLookups();

  void ask(SharedCache& cache, StepId id, const Step& step, const StepKey& key);
  // Whether an answer has yet to be taken.
  bool open() const { return asked_ > 0; }
  std::vector<std::pair<StepId, Lookup>> take();

 private:
  std::function<void()> on_answer_;
  size_t asked_ = 0;
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::vector<std::pair<StepId, Lookup>> answers_;  // under the mutex
};

}  // namespace km

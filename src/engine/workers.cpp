#include "engine/workers.hpp"

namespace km {

void Workers::start(StepId id, Job job) {
  Running& slot = running_.emplace_back();
  slot.id = id;
  slot.thread = std::jthread([this, &slot, job = std::move(job)] {
    Attempt attempt = execute(job, cache_, slot.control);
    const std::lock_guard lock(mutex_);
    slot.attempt = std::move(attempt);
    woken_ = true;
    changed_.notify_one();
  });
}

void Workers::stop_all() {
  for (Running& job : running_) job.control.stop = true;
}

// Guesses can be wrong. Stopping the youngest step loses the least, and comes before the kernel
// chooses a victim, which in a container may be everything.
void Workers::shed_load(uint64_t budget) {
  uint64_t used = 0;
  for (const Running& job : running_) {
    if (job.control.stop) return;
    used += job.control.memory;
  }
  if (running_.size() > 1 && used > budget) running_.back().control.stop = true;
}

std::vector<std::pair<StepId, Attempt>> Workers::wait() {
  std::list<Running> ended;  // joined after the lock is released
  std::vector<std::pair<StepId, Attempt>> attempts;
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::milliseconds(100), [&] { return woken_; });
  woken_ = false;
  for (auto it = running_.begin(); it != running_.end();) {
    const auto current = it++;
    if (!current->attempt) continue;
    attempts.emplace_back(current->id, std::move(*current->attempt));
    ended.splice(ended.end(), running_, current);
  }
  return attempts;
}

void Workers::wake() {
  const std::lock_guard lock(mutex_);
  woken_ = true;
  changed_.notify_one();
}

}  // namespace km

#include "engine/workers.hpp"

namespace km {

void Workers::start(StepId id, Job job) {
  Running& slot = running_.emplace_back();
  slot.id = id;
  slot.remote = job.remote;
  ++counts_[slot.remote ? 1 : 0];
  slot.thread = std::jthread([this, &slot, job = std::move(job)] {
    Attempt attempt = execute(job, cache_, slot.control);
    const std::lock_guard lock(mutex_);
    slot.attempt = std::move(attempt);
    woken_ = true;
    changed_.notify_one();
  });
}

void Workers::stop(const std::function<bool(const Running&)>& chosen) {
  for (Running& job : running_) {
    if (chosen(job)) job.control.stop = true;
  }
}

void Workers::stop_all() {
  stop([](const Running&) { return true; });
}

// Guesses can be wrong. Stopping the youngest step loses the least, and comes before the kernel
// chooses a victim, which in a container may be everything.
void Workers::shed_load(uint64_t budget) {
  uint64_t used = 0;
  Running* youngest = nullptr;
  for (Running& job : running_) {
    if (job.remote) continue;
    if (job.control.stop) return;
    used += job.control.memory;
    youngest = &job;
  }
  if (youngest != nullptr && count(false) > 1 && used > budget) youngest->control.stop = true;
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
    --counts_[current->remote ? 1 : 0];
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

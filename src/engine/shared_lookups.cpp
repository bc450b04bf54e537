#include "engine/shared_lookups.hpp"

namespace km {

SharedLookups::~SharedLookups() {
  std::unique_lock lock(mutex_);
  arrived_.wait(lock, [&] { return answers_.size() == asked_; });
}

void SharedLookups::ask(SharedCache& cache, StepId id, const Step& step, const StepKey& key) {
  cache.look_up(step, key, [this, id](Lookup lookup) {
    const std::lock_guard lock(mutex_);
    answers_.emplace_back(id, std::move(lookup));
    on_answer_();
    arrived_.notify_one();
  });
  ++asked_;
}

std::vector<std::pair<StepId, Lookup>> SharedLookups::take() {
  const std::lock_guard lock(mutex_);
  asked_ -= answers_.size();
  return std::exchange(answers_, {});
}

}  // namespace km

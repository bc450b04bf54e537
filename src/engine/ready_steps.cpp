#include "engine/ready_steps.hpp"

namespace km {

void ReadySteps::add(StepId id, double priority) {
  const bool portable = farm_ != nullptr && graph_[id].portable && graph_[id].uncached.empty();
  (portable ? portable_ : here_).emplace(ranks_[id] = -priority, id);
}

void ReadySteps::add_for_here(StepId id, double priority) {
  here_.emplace(ranks_[id] = -priority, id);
}

bool ReadySteps::remove(StepId id) {
  const auto rank = ranks_.extract(id);
  return rank && here_.erase({rank.mapped(), id}) + portable_.erase({rank.mapped(), id}) > 0;
}

void ReadySteps::clear() {
  here_.clear();
  portable_.clear();
  ranks_.clear();
}

std::optional<StepId> ReadySteps::take_for_farm(size_t in_flight) {
  if (portable_.empty() || in_flight >= farm_->room()) return std::nullopt;
  const StepId id = portable_.begin()->second;
  remove(id);
  return id;
}

std::vector<StepId> ReadySteps::next_for_here(size_t most) const {
  std::vector<StepId> ids;
  for (const auto& [rank, id] : here_.empty() ? portable_ : here_) {
    if (ids.size() == most) break;
    ids.push_back(id);
  }
  return ids;
}

void ReadySteps::note_finish(bool remote, bool raced) {
  constexpr double kMostSlack = 32;
  farm_behind_ = !remote;
  if (remote && raced) slack_ = std::min(slack_ * 2, kMostSlack);
}

bool ReadySteps::is_overdue(Time sent, Time taken_up, double seconds) const {
  const Time now = Time::clock::now();
  if (taken_up == Time()) return farm_behind_ || now - sent > farm_->patience();
  const std::chrono::duration<double> work(farm_behind_ ? 0 : slack_ * seconds);
  return now - taken_up > farm_->patience() + work;
}

}  // namespace km

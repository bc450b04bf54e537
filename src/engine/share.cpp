#include "engine/share.hpp"

namespace km {

void OwnSteps::extend(std::optional<StepId> replaced) {
  for (StepId id = marks_.size(); id < graph_.size(); ++id) {
    const StepId first = replaced ? planned(*replaced) : id;
    marks_.push_back({first, !share_ || share_(graph_[id], first)});
    count_ += contains(id) ? 1 : 0;
  }
}

bool OwnSteps::need(StepId id, const Users& users) const {
  return contains(id) ||
         std::ranges::any_of(users(id), [&](StepId next) { return need(next, users); });
}

bool OwnSteps::put_off(StepId id) {
  constexpr double kCostlySeconds = 1;
  if (contains(id) || graph_[id].seconds < kCostlySeconds || std::exchange(marks_[id].waited, true))
    return false;
  put_off_.push_back(id);
  return true;
}

}  // namespace km

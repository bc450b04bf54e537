#include "engine/kin.hpp"

#include "engine/probe.hpp"

namespace km {

bool KinQueue::holds(StepId id, const Step& step, const Strings& inputs) {
  if (!step.probe || !step.uncached.empty()) return false;
  const std::string kin = kin_key(step, inputs).digest;
  if (unhelpful_.contains(kin)) return false;
  const auto [waiting, is_first] = waiting_.try_emplace(kin);
  if (is_first) {
    running_[id] = kin;
  } else {
    waiting->second.push_back(id);
  }
  return !is_first;
}

std::vector<StepId> KinQueue::release(StepId id, const Attempt& attempt) {
  const auto kin = running_.extract(id);
  if (!kin) return {};
  if (attempt.end == Attempt::End::ran && !attempt.helps_kin) unhelpful_.insert(kin.mapped());
  return waiting_.extract(kin.mapped()).mapped();
}

}  // namespace km

// Kin (probe.hpp) run one at a time on this machine, since the later ones may then need only a
// probe.
#pragma once

#include "engine/executor.hpp"

namespace km {

class KinQueue {
 public:
  // True if the step must wait for one of its kin. If not, it is taken to start.
  bool holds(StepId id, const Step& step, const Strings& inputs);
  // Returns those that waited for it.
  std::vector<StepId> release(StepId id, const Attempt& attempt);

 private:
  std::map<StepId, std::string> running_;               // their kin keys
  std::map<std::string, std::vector<StepId>> waiting_;  // by those
  std::set<std::string> unhelpful_;
};

}  // namespace km

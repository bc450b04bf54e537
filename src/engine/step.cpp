#include "engine/step.hpp"

namespace km {

std::string Step::label() const {
  return fmt::format("{} {}{}{}", kind, unit, detail.empty() ? "" : " ", detail);
}

std::string Step::unit_id() const { return join({origin, cell, unit}, "\n"); }

std::vector<StepId> Step::needs() const {
  std::vector<StepId> ids = after;
  for (const Input& input : inputs) {
    if (input.from) ids.push_back(input.from->step);
  }
  return ids;
}

}  // namespace km

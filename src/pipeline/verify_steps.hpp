// `--verify`: builds each unit again as `--plain` does, and compares the two objects.
#pragma once

#include <memory>

#include "pipeline/goal_steps.hpp"
#include "verify/compare_objects.hpp"

namespace km {

enum class VerifyMode {
  all,
  lead,  // the host code, and the arch whose stub it includes
};

struct UnitCheck {
  StepId step = 0;  // fails if there is a difference
  // Set once the step has compared the objects.
  std::shared_ptr<const std::optional<Comparison>> result;
};

// Adds steps of the kinds "reference" and "verify". The reference is never cached.
UnitCheck add_verify_steps(Graph& graph, const Goal& goal, const Unit& unit, Output object,
                           VerifyMode mode, StepCache& cache);

}  // namespace km

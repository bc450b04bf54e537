#pragma once

#include "testing/outcome.hpp"

namespace km {

// A suite for each outcome. What went wrong outside the tests becomes a case of its own, so that
// a reader of this file alone comes to the same verdict.
std::string to_junit(const std::vector<TestOutcome>& outcomes);

}  // namespace km

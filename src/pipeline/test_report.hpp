// What `kernmill test` prints.
#pragma once

#include "testing/outcome.hpp"

namespace km {

// Why the command as a whole has failed, if it has. Whatever `selection` names must have run.
std::optional<Obstacle> test_failure(const std::vector<TestOutcome>& outcomes,
                                     const TestSelection& selection);

std::string test_summary(const std::vector<TestOutcome>& outcomes);
Value test_report(const std::vector<TestOutcome>& outcomes, const std::optional<Obstacle>& failure);

}  // namespace km

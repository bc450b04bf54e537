#pragma once

#include "testing/outcome.hpp"

namespace km {

struct PytestOptions {
  Strings args;
  bool ci = false;
  bool offline = false;
};

// Runs the outcome's trial in its Python, and fills in the rest. pytest's output goes to stderr as
// it comes. Nothing is written outside a scratch folder. An interrupt is a verdict, and not thrown.
void run_pytest(const Suite& suite, const PytestOptions& options, TestOutcome& outcome);

}  // namespace km

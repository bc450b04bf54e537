#pragma once

#include "testing/outcome.hpp"

namespace km {

struct PytestOptions {
  Strings args;
  bool ci = false;
  bool offline = false;
};

// Runs the outcome's run in its Python, and fills in the rest. pytest's output goes to stderr as
// it comes. Nothing is written outside a scratch folder. An interrupt is a verdict, and not thrown.
void run_pytest(const Suite& suite, const PytestOptions& options, TestOutcome& outcome);

// The variables with which `python` takes the build for the project's kernel, however that is
// imported. They point into `work`.
Environment put_under_test(const Suite& suite, const Built& built, const Python& python,
                           const PytestOptions& options, const fs::path& work);

}  // namespace km

// Finds each run a Python that fits, and runs it there.
#pragma once

#include "base/files.hpp"
#include "testing/pytest_run.hpp"

namespace km {

enum class EnvChoice { automatic, active, managed };

class Tester {
 public:
  Tester(EnvChoice choice, bool check_gpus, PytestOptions options)
      : choice_(choice), check_gpus_(check_gpus), options_(std::move(options)) {}

  // Throws nothing but Interrupted: one run's trouble is no reason to drop the others.
  TestOutcome test(const Suite& suite, const SuiteRun& suite_run);

  // Sets the outcome's Python, or why there is none. Throws if one cannot be installed.
  void find_python(const Suite& suite, TestOutcome& outcome);

 private:
  void make_python(const Suite& suite, TestOutcome& outcome);
  std::optional<Archs> gpus_for(const Built& built);

  EnvChoice choice_;
  bool check_gpus_;
  PytestOptions options_;
  std::optional<Archs> gpus_;
  std::map<Strings, Obstacle> failed_installs_;
};

// Imports each variant in `folder` that an installed Python fits, GPU or not, and says how many
// that was. Installs nothing. Throws an Error for one that fails.
void check_that_variants_load(const fs::path& project, const fs::path& folder);

}  // namespace km

// What became of a run, from the journal that the pytest plugin keeps.
#pragma once

#include "testing/suite_run.hpp"

namespace km {

struct TestCase {
  std::string id;
  std::string outcome;  // "passed", "failed", "error" or "skipped"
  double seconds = 0;
  std::string message;
  std::string detail;
  std::string output;
};

struct Journal {
  std::vector<TestCase> cases;
  bool started = false;
  bool finished = false;
  bool deselected = false;
  std::string running;  // the test that began and did not end
  bool loaded = false;
  Strings invited_copies;  // other repositories' builds of it, which a test asked for by name
  Strings other_copies;    // of the kernel, that were loaded

  size_t count(std::string_view outcome) const;
};

// A last line that is cut short is passed over.
Journal parse_journal(std::string_view text);

enum class Verdict { passed, failed, no_tests, crashed, error, interrupted, passed_over };

// As in the report: "no-tests".
std::string verdict_name(Verdict verdict);

struct TestOutcome {
  std::string project;
  SuiteRun suite_run;
  Verdict verdict = Verdict::passed_over;
  Obstacle why;  // empty if it passed
  std::optional<Python> python;
  Journal journal;
  double seconds = 0;
};

// Sets the verdict and its reason from the journal and pytest's exit status.
void judge(int status, TestOutcome& outcome);

}  // namespace km

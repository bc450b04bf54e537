#include "pipeline/test_report.hpp"

namespace km {
namespace {

bool ran(const TestOutcome& outcome) { return outcome.verdict != Verdict::passed_over; }

std::string hints_of(const std::vector<TestOutcome>& outcomes, bool of_runs) {
  Strings hints;
  for (const TestOutcome& outcome : outcomes) {
    if (ran(outcome) == of_runs && !outcome.why.hint.empty()) append_new(hints, {outcome.why.hint});
  }
  return join(hints, "\n  or: ");
}

Strings named_but_untested(const std::vector<TestOutcome>& outcomes,
                           const TestSelection& selection) {
  Strings missed;
  const auto expect = [&](const std::string& what, const std::function<bool(const SuiteRun&)>& is) {
    const auto tested = [&](const TestOutcome& outcome) {
      return ran(outcome) && is(outcome.suite_run);
    };
    if (std::ranges::none_of(outcomes, tested)) missed.push_back(what);
  };
  for (const std::string& name : selection.variants) {
    expect("--variant " + name, [&](const SuiteRun& t) { return is_named(t.built, name); });
  }
  for (const std::string& name : selection.axes.backends) {
    expect("--backends " + name,
           [&](const SuiteRun& t) { return is_one_of(t.built.claims.backend, {"", name}); });
  }
  for (const Version& torch : selection.axes.torch) {
    expect("--torch " + torch.str(),
           [&](const SuiteRun& t) { return !t.torch || t.named_torch == torch; });
  }
  for (const PythonVersion& python : selection.axes.python) {
    expect("--python " + python.str(), [&](const SuiteRun& t) { return t.python == python; });
  }
  return missed;
}

std::string counts_of(const Journal& journal) {
  Strings counts;
  for (const std::string& outcome : Strings{"passed", "failed", "error", "skipped"}) {
    const size_t count = journal.count(outcome);
    if (count == 0) continue;
    counts.push_back(outcome == "error" ? count_of(count, outcome)
                                        : fmt::format("{} {}", count, outcome));
  }
  return join(counts, ", ");
}

Value outcome_json(const TestOutcome& outcome) {
  Value entry = Value::table()
                    .set("project", outcome.project)
                    .set("name", outcome.suite_run.name)
                    .set("path", outcome.suite_run.built.path.string())
                    .set("status", verdict_name(outcome.verdict));
  if (!outcome.why.reason.empty()) entry.set("reason", outcome.why.reason);
  if (!outcome.why.hint.empty()) entry.set("hint", outcome.why.hint);
  if (!outcome.python) return entry;
  const Python& python = *outcome.python;
  const Journal& journal = outcome.journal;
  Strings failures;
  for (const TestCase& test : journal.cases) {
    if (is_one_of(test.outcome, {"failed", "error"})) failures.push_back(test.id);
  }
  return entry.set("env", python.managed ? "managed" : "active")
      .set("executable", python.executable.string())
      .set("python", python.machine.python->str())
      .set("torch", python.machine.torch ? Value(python.machine.torch->str()) : Value())
      .set("passed", journal.count("passed"))
      .set("failed", journal.count("failed"))
      .set("errors", journal.count("error"))
      .set("skipped", journal.count("skipped"))
      .set("failures", failures)
      .set("seconds", outcome.seconds);
}

}  // namespace

std::optional<Obstacle> test_failure(const std::vector<TestOutcome>& outcomes,
                                     const TestSelection& selection) {
  if (std::ranges::none_of(outcomes, ran)) {
    return {{"nothing that was built can run here", hints_of(outcomes, false)}};
  }
  Strings failed;
  for (const TestOutcome& outcome : outcomes) {
    if (ran(outcome) && outcome.verdict != Verdict::passed)
      append_new(failed, {outcome.suite_run.name});
  }
  if (!failed.empty()) return {{join(failed, ", ") + " did not pass", hints_of(outcomes, true)}};
  Strings missed = named_but_untested(outcomes, selection);
  for (const TestOutcome& outcome : outcomes) {
    const Built& built = outcome.suite_run.built;
    const auto excuses = [&](const std::string& word) {
      return is_one_of(word, {built.claims.backend, built.claims.cpu, built.claims.compute}) ||
             is_named(built, word);
    };
    if (selection.strict && !ran(outcome) && std::ranges::none_of(selection.untested, excuses))
      append_new(missed, {outcome.suite_run.name});
  }
  if (missed.empty()) return std::nullopt;
  const std::string hints = hints_of(outcomes, false);
  return {{"nothing was tested for " + join(missed, ", "),
           hints.empty() ? "build it first, with the same flags" : hints}};
}

std::string test_summary(const std::vector<TestOutcome>& outcomes) {
  const bool several = outcomes.front().project != outcomes.back().project;
  std::string text;
  for (const TestOutcome& outcome : outcomes) {
    const std::string counts = counts_of(outcome.journal);
    const std::string& reason = outcome.why.reason;
    text += fmt::format("{:<12} {}{}: {}{}{}\n", verdict_name(outcome.verdict),
                        several ? outcome.project + " " : "", outcome.suite_run.name, counts,
                        counts.empty() || reason.empty() ? "" : "; ", reason);
  }
  return text;
}

Value test_report(const std::vector<TestOutcome>& outcomes,
                  const std::optional<Obstacle>& failure) {
  Value results = Value::list();
  for (const TestOutcome& outcome : outcomes) results.push(outcome_json(outcome));
  Value report = Value::table().set("format", 1).set("ok", !failure).set("results", results);
  if (failure) report.set("error", failure->reason).set("hint", failure->hint);
  return report;
}

}  // namespace km

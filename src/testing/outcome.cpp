#include "testing/outcome.hpp"

#include <cstring>

#include "base/error.hpp"

namespace km {
namespace {

// pytest's own.
constexpr int kNoTestsStatus = 5;

void add_event(const Value& event, Journal& journal) {
  const std::string kind = event.find("event").string();
  const auto text = [&](const char* key) { return event.find(key).string(); };
  if (kind == "case") {
    const double seconds = static_cast<double>(event.find("microseconds").integer()) / 1e6;
    journal.cases.push_back(
        {text("id"), text("outcome"), seconds, text("message"), text("detail"), text("output")});
  } else if (kind == "running") {
    journal.running = text("id");
  } else if (kind == "loaded") {
    journal.loaded |= event.find("own").boolean_or(false);
    append_new(journal.other_copies, event.find("others").strings());
    append_new(journal.invited_copies, event.find("invited").strings());
  }
  journal.started |= kind == "start";
  journal.finished |= kind == "finish";
  journal.deselected |= kind == "deselected";
}

Obstacle crash_of(int status, const Journal& journal) {
  const std::string how = status > 128 ? fmt::format("was killed by signal {} ({})", status - 128,
                                                     strsignal(status - 128))
                                       : fmt::format("exited with status {}", status);
  const std::string when = !journal.running.empty() ? "in " + journal.running
                           : journal.finished       ? "after the last test"
                                                    : "outside any test";
  return {fmt::format("Python {} {}", how, when)};
}

Obstacle no_tests_of(const Journal& journal) {
  for (const TestCase& test : journal.cases) {
    if (test.outcome != "skipped") continue;
    return {"no test ran: all were skipped, the first with: " + test.message,
            "add `-- -rs` to see every reason"};
  }
  if (!journal.deselected) return {"no test ran: none was collected", "see --tests"};
  return {"no test ran: all were deselected",
          "check -k and -m; --ci takes only tests that are marked kernels_ci"};
}

// A wheel may hold only programs, which no Python of the run would see.
std::optional<Obstacle> wrong_build_of(const Journal& journal, const Built& built) {
  const char* hint = "load the kernel with `import`, get_kernel or get_local_kernel; see --repo-id";
  Strings others = journal.other_copies;
  if (!journal.loaded) append_new(others, journal.invited_copies);
  if (!others.empty()) {
    return {{fmt::format("the tests loaded {} {}", join(others, ", "),
                         journal.loaded ? "as well" : "instead"),
             hint}};
  }
  if (journal.loaded || built.wheel()) return std::nullopt;
  return {{"the tests never loaded it", hint}};
}

}  // namespace

size_t Journal::count(std::string_view outcome) const {
  return std::ranges::count(cases, outcome, &TestCase::outcome);
}

Journal parse_journal(std::string_view text) {
  Journal journal;
  for (const std::string_view line : lines(text.substr(0, text.rfind('\n') + 1))) {
    if (!line.empty()) add_event(parse_json(line, "pytest's journal"), journal);
  }
  return journal;
}

std::string verdict_name(Verdict verdict) {
  constexpr std::array names{"passed", "failed",      "no-tests",   "crashed",
                             "error",  "interrupted", "passed-over"};
  return names.at(static_cast<size_t>(verdict));
}

void judge(int status, TestOutcome& outcome) {
  const Journal& journal = outcome.journal;
  const auto conclude = [&](Verdict verdict, const Obstacle& why) {
    outcome.verdict = verdict;
    outcome.why = why;
  };
  if (status > 128 || (journal.started && !journal.finished)) {
    conclude(Verdict::crashed, crash_of(status, journal));
  } else if (!journal.started) {
    conclude(Verdict::error, {"pytest did not start, for the reason above"});
  } else if (journal.count("failed") + journal.count("error") > 0) {
    conclude(Verdict::failed, {});
  } else if (status != 0 && status != kNoTestsStatus) {
    conclude(Verdict::error, {fmt::format("pytest exited with status {}", status)});
  } else if (journal.count("passed") == 0) {
    conclude(Verdict::no_tests, no_tests_of(journal));
  } else if (const auto why = wrong_build_of(journal, outcome.suite_run.built)) {
    conclude(Verdict::error, *why);
  } else {
    conclude(Verdict::passed, {});
  }
}

}  // namespace km

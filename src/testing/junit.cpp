#include "testing/junit.hpp"

#include "base/utf8.hpp"

namespace km {
namespace {

std::string escaped(std::string_view text) {
  // XML cannot hold broken UTF-8, U+FFFE, U+FFFF or most control characters, even as references.
  const std::string valid = is_utf8(text) ? std::string(text) : printable(text, text.size() * 4);
  std::string result;
  for (const char c : replace_all(replace_all(valid, "\xEF\xBF\xBE", "?"), "\xEF\xBF\xBF", "?")) {
    if (has("<>&\"", {&c, 1})) {
      result += fmt::format("&#{};", int{c});
    } else if (is_control(c) && c != '\n' && c != '\t') {
      result += printable({&c, 1});
    } else {
      result += c;
    }
  }
  return result;
}

// "tests/test_a.py::Case::test_b[x::y]" has the class "tests.test_a.Case" and the name
// "test_b[x::y]".
std::pair<std::string, std::string> class_and_name(const std::string& id) {
  const size_t last = id.rfind("::", id.find('[', id.find("::")));
  if (last == std::string::npos) return {"", id};
  const std::string scope = replace_all(id.substr(0, last + 2), ".py::", "::");
  return {join(split(scope, "/:"), "."), id.substr(last + 2)};
}

std::string case_xml(const TestCase& test) {
  const auto [scope, name] = class_and_name(test.id);
  std::string xml = fmt::format(R"(    <testcase classname="{}" name="{}" time="{:.3f}">)",
                                escaped(scope), escaped(name), test.seconds);
  if (test.outcome != "passed") {
    xml += fmt::format(R"(<{0} message="{1}">{2}</{0}>)",
                       test.outcome == "failed" ? "failure" : test.outcome, escaped(test.message),
                       escaped(test.detail));
  }
  if (!test.output.empty()) xml += fmt::format("<system-out>{}</system-out>", escaped(test.output));
  return xml + "</testcase>\n";
}

Journal cases_of(const TestOutcome& outcome) {
  Journal journal = outcome.journal;
  if (outcome.why.reason.empty()) return journal;
  journal.cases.push_back({.id = journal.running.empty() ? "kernmill::run" : journal.running,
                           .outcome = outcome.verdict == Verdict::passed_over ? "skipped" : "error",
                           .message = outcome.why.reason});
  return journal;
}

std::string properties_xml(const TestOutcome& outcome) {
  std::string xml = "    <properties>\n";
  const auto add = [&](const char* name, const std::string& value) {
    xml += fmt::format("      <property name=\"{}\" value=\"{}\"/>\n", name, escaped(value));
  };
  add("project", outcome.project);
  if (const auto& python = outcome.python) {
    add("python", python->machine.python->str());
    if (python->machine.torch)
      add("torch", python->machine.torch->str() + "+" + python->machine.compute);
  }
  return xml + "    </properties>\n";
}

}  // namespace

std::string to_junit(const std::vector<TestOutcome>& outcomes) {
  std::string xml = "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<testsuites name=\"kernmill\">\n";
  for (const TestOutcome& outcome : outcomes) {
    const Journal journal = cases_of(outcome);
    xml += fmt::format(
        R"(  <testsuite name="{}" tests="{}" failures="{}" errors="{}" skipped="{}" time="{:.3f}">)"
        "\n",
        escaped(outcome.suite_run.name), journal.cases.size(), journal.count("failed"),
        journal.count("error"), journal.count("skipped"), outcome.seconds);
    xml += properties_xml(outcome);
    for (const TestCase& test : journal.cases) xml += case_xml(test);
    xml += "  </testsuite>\n";
  }
  return xml + "</testsuites>\n";
}

}  // namespace km

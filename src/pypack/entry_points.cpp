#include "pypack/entry_points.hpp"

#include <set>

namespace km {
namespace {

bool is_dotted_name(std::string_view text) {
  const auto allowed = [](char c) { return is_word_char(c) || c == '.' || (c & 0x80) != 0; };
  return std::all_of(text.begin(), text.end(), allowed) && !has(fmt::format(".{}.", text), "..");
}

// Other groups mean what their readers make of them.
std::string_view script_problem(std::string_view name, std::string_view target) {
  if (has_any(name, {"/", "\\"}) || is_one_of(name, {".", ".."})) return "names a script by a path";
  if (target.ends_with(']')) target = target.substr(0, target.find('['));
  const size_t colon = target.find(':');
  const bool callable = colon != target.npos && is_dotted_name(trim(target.substr(0, colon))) &&
                        is_dotted_name(trim(target.substr(colon + 1)));
  return callable ? "" : "has a script that is not `module:function`";
}

class Checker {
 public:
  std::string_view problem_of(std::string_view line) {
    if (line.empty() || starts_with_any(line, {"#", ";"})) return {};
    if (line.starts_with('[')) {
      if (!line.ends_with(']') || line.size() == 2) return "is no `[group]`";
      group_ = line;
      names_.clear();
      return groups_.insert(line).second ? "" : "repeats a group";
    }
    if (group_.empty()) return "comes before any `[group]`";
    const size_t equals = line.find('=');
    if (equals == line.npos || equals == 0 || equals + 1 == line.size()) {
      return "is not `name = module:object`";
    }
    const std::string_view name = trim(line.substr(0, equals));
    if (!names_.insert(name).second) return "repeats a name";
    if (!is_one_of(group_, {"[console_scripts]", "[gui_scripts]"})) return {};
    return script_problem(name, line.substr(equals + 1));
  }

 private:
  std::string_view group_;
  std::set<std::string_view> groups_;
  std::set<std::string_view> names_;
};

}  // namespace

Strings entry_point_problems(std::string_view text) {
  Checker checker;
  Strings problems;
  size_t number = 0;
  for (const std::string_view line : lines(text)) {
    ++number;
    const std::string_view problem = checker.problem_of(trim(line));
    if (problem.empty()) continue;
    problems.push_back(fmt::format("line {} {}: {}", number, problem, trim(line)));
  }
  return problems;
}

}  // namespace km

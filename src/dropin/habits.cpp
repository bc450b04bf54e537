#include "dropin/habits.hpp"

#include "base/embedded.hpp"

namespace km {
namespace {

const Value& habits() {
  static const Value table = parse_toml(embedded("dropin/habits.toml"), "habits.toml");
  return table;
}

struct Mention {
  std::string name;
  std::string_view rest;  // of its line
};

std::vector<Mention> mentions_of(std::string_view pattern, std::string_view text) {
  const bool any_prefix = pattern.starts_with('*');
  if (any_prefix) pattern.remove_prefix(1);
  std::vector<Mention> found;
  for (size_t at = text.find(pattern); at != std::string::npos; at = text.find(pattern, at + 1)) {
    const size_t end = at + pattern.size();
    size_t start = at;
    while (start > 0 && is_word_char(text[start - 1])) --start;
    if (end < text.size() && is_word_char(text[end])) continue;
    // The script's own variables have such names too, but only the environment's are in quotes.
    if (any_prefix ? start == 0 || !has("'\"{", text.substr(start - 1, 1)) : start != at) continue;
    found.push_back({std::string(text.substr(start, end - start)),
                     text.substr(end, text.find('\n', end) - end)});
  }
  return found;
}

// Scripts differ in how they spell yes.
std::string as_compared(const std::string& value, std::string_view line) {
  if (!is_one_of(value, {"1", "TRUE"})) return value;
  for (const std::string& word : split(line.substr(std::min(line.find(')'), line.size())), "'\"")) {
    if (is_one_of(lower(word), {"1", "true", "on", "yes"})) return word;
  }
  return has(line, "\"0\"") || has(line, "'0'") ? "1" : value;
}

}  // namespace

Strings habitual_requirements(const Survey& survey) {
  Strings requirements = habits().find("always-requires").strings();
  for (const Value& entry : habits().find("requires").entries()) {
    if (has_any(survey.scripts, {"import " + entry.key(), "from " + entry.key()}))
      requirements.push_back(entry.string());
  }
  return requirements;
}

Environment habitual_switches(const Survey& survey, const Archs& archs, unsigned jobs) {
  Strings numbers;
  for (const Arch& arch : archs) append_new(numbers, {Arch{arch.number}.str()});
  Environment switches;
  Strings options;
  for (const std::string& scope : archs.empty() ? Strings{"all"} : Strings{"all", "cuda"}) {
    for (const Value& entry : habits().find("variables").find(scope).entries()) {
      const std::string value =
          replace_all(replace_all(entry.string(), "{archs}", join(numbers, ";")), "{jobs}",
                      std::to_string(jobs));
      for (const auto& [name, rest] : mentions_of(entry.key(), survey.scripts)) {
        if (get_env(name.c_str()).empty()) switches.emplace(name, as_compared(value, rest));
      }
    }
    for (const Value& entry : habits().find("cmake").find(scope).entries()) {
      if (!mentions_of(entry.key(), survey.scripts).empty())
        options.push_back(fmt::format("-D{}={}", entry.key(), entry.string()));
    }
  }
  if (!options.empty())
    switches["CMAKE_ARGS"] = trim(join(options, " ") + " " + get_env("CMAKE_ARGS"));
  return switches;
}

}  // namespace km

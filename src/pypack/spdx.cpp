#include "pypack/spdx.hpp"

#include "base/embedded.hpp"
#include "formats/document.hpp"

namespace km {
namespace {

bool is_identifier(std::string_view word) {
  return !word.empty() && std::ranges::all_of(word, [](char c) {
    return c == '-' || c == '.' || (c != '_' && is_word_char(c));
  });
}

// Empty if `word` is no name.
std::string spell(std::string word, const Strings& known, Strings& unknown) {
  constexpr std::string_view kOwn = "LicenseRef-";
  if (lower(word).starts_with(lower(kOwn))) {
    const std::string name = word.substr(kOwn.size());
    return is_identifier(name) ? std::string(kOwn) + name : "";
  }
  const std::string later = word.ends_with('+') ? "+" : "";
  word.resize(word.size() - later.size());
  if (!is_identifier(word)) return "";
  for (const std::string& name : known) {
    if (lower(name) == lower(word)) return name + later;
  }
  unknown.push_back(word);
  return word + later;
}

}  // namespace

std::optional<LicenseExpression> LicenseExpression::parse(std::string_view written) {
  const Value facts = parse_toml(embedded("packaging.toml"), "packaging.toml");
  enum class After { start, license, with, term } after = After::start;
  LicenseExpression expression;
  int depth = 0;
  for (const std::string& word :
       split(replace_all(replace_all(written, "(", " ( "), ")", " ) "), " \t")) {
    const std::string token = lower(word);
    const bool complete = after == After::license || after == After::term;
    if (token == "(") {
      if (after != After::start) return std::nullopt;
      ++depth;
      expression.text += "(";
    } else if (token == ")") {
      if (!complete || --depth < 0) return std::nullopt;
      expression.text += ")";
      after = After::term;
    } else if (token == "and" || token == "or") {
      if (!complete) return std::nullopt;
      expression.text += token == "and" ? " AND " : " OR ";
      after = After::start;
    } else if (token == "with") {
      if (after != After::license) return std::nullopt;
      expression.text += " WITH ";
      after = After::with;
    } else {
      const Value known = facts.find(after == After::with ? "license-exceptions" : "licenses");
      const std::string name = spell(word, known.strings(), expression.unknown);
      if (complete || name.empty()) return std::nullopt;
      expression.text += name;
      after = after == After::with ? After::term : After::license;
    }
  }
  if (depth != 0 || after == After::start || after == After::with) return std::nullopt;
  return expression;
}

}  // namespace km

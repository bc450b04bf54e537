#include "compilers/nvcc_plan.hpp"

namespace km {
namespace {

size_t word_length(std::string_view text) {
  return std::find_if_not(text.begin(), text.end(), is_word_char) - text.begin();
}

// Splits as sh would. Nothing if sh would do more than unquote and expand the plan's variables.
std::optional<Strings> shell_words(std::string_view line, const Environment& variables) {
  Strings words;
  std::optional<std::string> word;
  const auto add = [&](std::string_view text) { word = word.value_or("").append(text); };
  char quote = 0;
  for (size_t i = 0; i < line.size(); ++i) {
    const char c = line[i];
    const std::string_view self = line.substr(i, 1);
    if (c == quote || (quote == 0 && (c == '"' || c == '\''))) {
      quote = quote == 0 ? c : '\0';
      add("");
    } else if (quote != '\'' && c == '\\' && i + 1 < line.size()) {
      add(quote == 0 || has("$`\"\\", line.substr(i + 1, 1)) ? line.substr(++i, 1) : self);
    } else if (quote != '\'' && c == '$') {
      const size_t length = word_length(line.substr(i + 1));
      const auto found = variables.find(std::string(line.substr(i + 1, length)));
      if (found == variables.end() || (quote == 0 && has(found->second, " "))) return std::nullopt;
      add(found->second);
      i += length;
    } else if ((quote != '\'' && c == '`') || (quote == 0 && has("|&;<>()*?[~#", self))) {
      return std::nullopt;
    } else if (quote == 0 && (c == ' ' || c == '\t')) {
      if (word) words.push_back(*word);
      word.reset();
    } else {
      add(self);
    }
  }
  if (word) words.push_back(*word);
  if (quote != 0 || words.empty()) return std::nullopt;
  return words;
}

}  // namespace

NvccPlan parse_nvcc_plan(std::string_view text) {
  NvccPlan plan;
  for (const std::string_view line : lines(text)) {
    if (trim(line).empty()) continue;
    if (line.starts_with("nvcc warning")) {
      plan.messages.emplace_back(line);
      continue;
    }
    const std::string_view body = line.starts_with("#$ ") ? line.substr(3) : "";
    const size_t name = word_length(body);
    if (name > 0 && body.substr(name).starts_with('=') && plan.commands.empty()) {
      plan.variables[std::string(body.substr(0, name))] = body.substr(name + 1);
    } else if (auto words = shell_words(body, plan.variables)) {
      plan.commands.push_back(std::move(*words));
    } else if (plan.unparsed.empty()) {
      plan.unparsed = line;
    }
  }
  return plan;
}

}  // namespace km

#include "publish/workflow_template.hpp"

#include "base/embedded.hpp"
#include "base/error.hpp"

namespace km::workflow {
namespace {

std::string with_values(std::string_view line, const Values& values) {
  std::string text;
  for (size_t at = 0; (at = line.find('@')) != std::string_view::npos;) {
    const size_t end = line.find('@', at + 1);
    const auto value = end == std::string_view::npos
                           ? values.end()
                           : values.find(line.substr(at + 1, end - at - 1));
    const bool known = value != values.end();
    text.append(line.substr(0, at)).append(known ? value->second : "@");
    line.remove_prefix((known ? end : at) + 1);
  }
  return text.append(line);
}

}  // namespace

std::string render(std::string_view name, const Values& values) {
  const auto value_of = [&](std::string_view key) {
    const auto value = values.find(key);
    return value == values.end() ? std::string_view() : value->second;
  };
  std::string text;
  std::vector<bool> kept{true};
  for (const std::string_view line : lines(embedded(fmt::format("workflows/{}.yml", name)))) {
    if (line.starts_with("#if ")) {
      const bool negated = line[4] == '!';
      kept.push_back(kept.back() && negated == value_of(line.substr(negated ? 5 : 4)).empty());
    } else if (line == "#end") {
      kept.pop_back();
    } else if (kept.back() && line.starts_with("#put ")) {
      text += value_of(line.substr(5));
    } else if (kept.back()) {
      text += line.starts_with("#use ") ? render(line.substr(5), values)
                                        : with_values(line, values) + "\n";
    }
  }
  return text;
}

Values plus(Values more, Values values) {
  more.merge(values);
  return more;
}

std::string when(bool condition, std::string text) { return condition ? text : ""; }

const std::string& inert(const std::string& text, std::string_view what, std::string_view more) {
  const bool harmless = !has(text, "${{") && std::ranges::none_of(text, [&](char c) {
    return static_cast<unsigned char>(c) < ' ' || has("\"\\", {&c, 1}) || has(more, {&c, 1});
  });
  if (harmless) return text;
  throw InputError(fmt::format("{} cannot stand in a workflow: {}", what, text),
                   fmt::format("do without ${{{{, line breaks and these: \"\\{}", more));
}

std::string quoted_list(const Strings& items) { return "[\"" + join(items, "\", \"") + "\"]"; }
std::string plain_list(const Strings& items) { return "[" + join(items, ", ") + "]"; }

}  // namespace km::workflow

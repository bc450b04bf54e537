#include "publish/workflow_template.hpp"

#include "base/embedded.hpp"

namespace km {
namespace {

std::string with_workflow_values(std::string_view line, const WorkflowValues& values) {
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

std::string render_workflow(std::string_view name, const WorkflowValues& values) {
  std::string text;
  std::vector<bool> kept{true};
  for (const std::string_view line : lines(embedded(fmt::format("workflows/{}.yml", name)))) {
    if (line.starts_with("#if ")) {
      const bool negated = line[4] == '!';
      const auto value = values.find(line.substr(negated ? 5 : 4));
      kept.push_back(kept.back() && negated == (value == values.end() || value->second.empty()));
    } else if (line == "#end") {
      kept.pop_back();
    } else if (kept.back()) {
      text += line.starts_with("#use ") ? render_workflow(line.substr(5), values)
                                        : with_workflow_values(line, values) + "\n";
    }
  }
  return text;
}

}  // namespace km

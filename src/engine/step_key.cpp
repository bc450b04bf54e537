#include "engine/step_key.hpp"

#include "base/hash.hpp"

namespace km {
namespace {

// Raise it whenever a field, or what a hook records, changes meaning.
constexpr const char* kSchema = "4";

Strings only_in(const Fields& these, const Fields& others, std::string_view label) {
  Strings values;
  for (const Field& field : these) {
    if (field.label == label && !contains(others, field)) values.push_back(field.value);
  }
  return values;
}

}  // namespace

StepKey make_key(const Step& step, const Strings& inputs) {
  Fields fields{{"schema", kSchema}, {"tool", step.tool}};
  for (const std::string& arg : step.argv) fields.push_back({"arg", arg});
  for (const auto& [name, value] : step.env) {
    fields.push_back({"env", fmt::format("{}={}", name, value)});
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    fields.push_back({"input", inputs[i] + " " + step.inputs[i].name});
  }
  for (const std::string& name : step.outputs) fields.push_back({"output", name});
  std::string digest = sha256(encode_fields(fields));
  return {std::move(fields), std::move(digest)};
}

std::string describe_change(const Fields& before, const Fields& now) {
  Strings changes;
  if (!only_in(now, before, "tool").empty()) changes.emplace_back("the tool changed");
  for (const auto& [label, noun] :
       {std::pair{"arg", "argument"}, {"env", "environment variable"}}) {
    for (const std::string& value : only_in(now, before, label)) {
      changes.push_back(fmt::format("{} `{}` is new", noun, value));
    }
    for (const std::string& value : only_in(before, now, label)) {
      changes.push_back(fmt::format("{} `{}` is gone", noun, value));
    }
  }
  for (const std::string& value : only_in(now, before, "input")) {
    changes.push_back(fmt::format("input {} changed", value.substr(value.find(' ') + 1)));
  }
  constexpr size_t kShown = 4;
  if (changes.size() > kShown + 1) {
    changes[kShown] = fmt::format("{} more changes", changes.size() - kShown);
    changes.resize(kShown + 1);
  }
  return changes.empty() ? "the order or number of its arguments or inputs changed"
                         : join(changes, "; ");
}

}  // namespace km

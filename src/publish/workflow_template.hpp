// The language of data/workflows. `@KEY@` is a value. A line `#use NAME` is another template, and
// `#if KEY` or `#if !KEY` keeps the lines up to its `#end` if the value is not, or is, empty.
#pragma once

#include <map>

#include "base/text.hpp"

namespace km {

using WorkflowValues = std::map<std::string, std::string, std::less<>>;

// Values go in as they are, and are not searched for keys in turn.
std::string render_workflow(std::string_view name, const WorkflowValues& values);

}  // namespace km

// The first lines of a generated workflow: how it was made, and whether it has been edited since.
#pragma once

#include "base/text.hpp"

namespace km {

std::string sign_workflow(const std::string& text, const Strings& command);
bool is_untouched_workflow(std::string_view text);

// The names of the flags that a signed workflow was written with, like "--shards".
Strings workflow_flags(std::string_view text);

}  // namespace km

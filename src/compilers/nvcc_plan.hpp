// What `nvcc --dryrun` prints: variables and commands, each on a line that begins with "#$".
#pragma once

#include "base/process.hpp"

namespace km {

struct NvccPlan {
  Environment variables;
  std::vector<Strings> commands;
  Strings messages;  // nvcc's own warnings
  // The first line that is more than a plain command, if any. The plan is then incomplete.
  std::string unparsed;
};

NvccPlan parse_nvcc_plan(std::string_view text);

}  // namespace km

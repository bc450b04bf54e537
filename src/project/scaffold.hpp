#pragma once

#include "project/project.hpp"

namespace km {

struct ScaffoldOptions {
  std::string repo_id;  // OWNER/NAME
  std::string license = "Apache-2.0";
  Framework framework = Framework::torch;
  Strings backends{"cpu", "cuda"};
};

// A new project's files, by path. Throws InputError for options that would not build.
std::map<std::string, std::string> scaffold(const ScaffoldOptions& options);

}  // namespace km

#pragma once

#include "project/project.hpp"

namespace km {

struct ScaffoldOptions {
  std::string repo_id;  // OWNER/NAME
  std::string license = "Apache-2.0";
  Framework framework = Framework::torch;
  Strings backends{"cpu", "cuda"};
  // With the files that kernel-builder's has, at their paths, and for any backend. Torch only.
  bool builder_layout = false;
};

// A new project's files, by path. Throws InputError for options that would not build.
std::map<std::string, std::string> scaffold(const ScaffoldOptions& options);
// Throws InputError, with `hint`, before it would replace a file unasked. A failure leaves no new
// file behind.
void write_scaffold(const std::map<std::string, std::string>& files, const fs::path& dir,
                    bool overwrite, const std::string& hint);

}  // namespace km

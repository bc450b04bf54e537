// A user's own steps. They live in a file beside the workflows, which copy them in, so that
// renewing a workflow cannot lose them:
//
//   before-build:
//     - run: df -h
//
// Only the outline is read. The steps stay as they were written, comments and all.
#pragma once

#include <map>

#include "base/text.hpp"

namespace km {

// By place, indented as a job's steps are, and under a comment that names the file, `name`. Throws
// InputError.
std::map<std::string, std::string> parse_workflow_steps(std::string_view text,
                                                        const std::string& name);

}  // namespace km

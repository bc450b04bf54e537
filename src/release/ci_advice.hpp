// What `ci github` tells of the workflows that it wrote: what they will not do, and what they need.
#pragma once

#include "project/project.hpp"
#include "release/ci_files.hpp"

namespace km {

void print_ci_advice(const Project& project, const WorkflowProject& facts,
                     const WorkflowOptions& options, const CiFiles& files);

}  // namespace km

// What a project's workflows must know of it.
#pragma once

#include "pipeline/workspace.hpp"
#include "publish/workflow.hpp"

namespace km {

// `planned` holds one project. Throws InputError.
WorkflowProject workflow_project(const std::list<PlannedProject>& planned,
                                 const fs::path& repository, const WorkflowOptions& options);

// From the repository's root. `name` is that of a WorkflowProject.
std::string steps_file(const std::string& name);

}  // namespace km

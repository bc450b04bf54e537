// Which repository gets a project's workflows, and where the project lies in it.
#pragma once

#include "project/project.hpp"
#include "publish/workflow.hpp"

namespace km {

// The project's own, unless that is a submodule and the current folder is in a repository around
// it.
fs::path workflow_repository(const fs::path& root);

// Throws InputError if the project reads files of a repository around that one, and warns of any
// other input that a checkout would lack.
WorkflowPlace workflow_place(const Project& project, const fs::path& repository);

}  // namespace km

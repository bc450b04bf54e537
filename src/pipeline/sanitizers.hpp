// Libraries that are compiled with -fsanitize. Its runtime must be the first library of a process,
// so the user preloads it, and such a build serves only on this machine.
#pragma once

#include "audit/audit.hpp"
#include "pipeline/goal_steps.hpp"

namespace km {

// For a sanitized debug or editable build, lets the artifact lack the runtimes, and returns a line
// that says how to run it. Pinned compilers have none.
std::string admit_sanitizers(const Goal& goal, const Artifact& artifact, AuditOptions& options);

}  // namespace km

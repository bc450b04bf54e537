// From planned cells to goals: toolchains, lock files and ids.
#pragma once

#include "pipeline/goal_steps.hpp"
#include "pipeline/workspace.hpp"
#include "project/identity.hpp"

namespace km {

struct Goals {
  std::vector<Goal> all;  // cell by cell: one for each binary, or one if it has none
  std::map<const Project*, Identity> identities;
};

// Fetches what is missing, and records new pins.
Goals prepare_goals(const std::list<PlannedProject>& projects, const MatrixOptions& options,
                    const BuildOptions& build, FileDigests& digests);

// Each as one command that can be pasted into a shell, whether or not the cache has its result.
void log_unit_commands(const std::vector<Goal>& goals);

}  // namespace km

// From planned cells to targets: toolchains, lock files and ids.
#pragma once

#include "compile/commands.hpp"
#include "project/identity.hpp"
#include "runs/workspace.hpp"

namespace km {

struct Targets {
  std::vector<Target> all;  // cell by cell: one for each binary, or one if it has none
  std::map<const Project*, Identity> identities;
};

// Fetches what is missing, and records new pins.
Targets prepare_targets(const std::list<PlannedProject>& projects, const MatrixOptions& options,
                        const BuildOptions& build, FileDigests& digests);

}  // namespace km

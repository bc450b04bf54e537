// Runs the projects' generators for their cells.
#pragma once

#include "engine/scheduler.hpp"
#include "pipeline/workspace.hpp"

namespace km {

// Gives each compiled cell its view, and the generated files as units in place of their stand-ins.
// Throws an Error if a generator fails.
void generate_sources(std::list<PlannedProject>& projects, const CellOptions& options,
                      StepCache& cache, const RunOptions& limits, Observer& observer);

}  // namespace km

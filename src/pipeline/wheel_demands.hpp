// What a cell's binaries demand of a machine, in the terms of its wheel.
#pragma once

#include "pipeline/wheel_plan.hpp"

namespace km {

// `platform`, or "linux" if the cell's flags ask for more of the CPU than that promises. Throws
// InputError then if the user `named` it. `said` holds the warnings that were given.
std::string true_platform(const Cell& cell, const std::string& platform, bool named, Strings& said);

// Adds NVIDIA's wheels of the libraries that targets name, unless Torch brings them or the project
// has its own word on them, also in an extra.
void require_nvidia_wheels(WheelPlan& wheel, const Distribution& distribution);

}  // namespace km

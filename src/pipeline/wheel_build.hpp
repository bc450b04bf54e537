#pragma once

#include "pipeline/wheel_plan.hpp"

namespace km {

// Builds the cells into wheels, or does what `own` asks for in its place. Returns the exit status.
int build_wheels(const CellOptions& options, WheelOptions own);

}  // namespace km

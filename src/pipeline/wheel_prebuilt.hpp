// `wheel --prebuilt`: packs what an export has built on another machine.
#pragma once

#include "pipeline/wheel_plan.hpp"

namespace km {

// Returns the exit status.
int pack_prebuilt(const CellOptions& cells, const WheelOptions& options);

}  // namespace km

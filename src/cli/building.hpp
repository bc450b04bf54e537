// `build` and `wheel`, for commands that run them as a part. Both return the exit status.
#pragma once

#include "cli/wheel_plan.hpp"

namespace km::cli {

int build_variants(const CellOptions& options);
int build_wheels(const CellOptions& cells, const WheelOptions& options);

}  // namespace km::cli

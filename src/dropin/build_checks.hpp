// Whether a backend's wheel is what the cell asked for. The audit checks whether it will load.
#pragma once

#include "dropin/backend_run.hpp"
#include "dropin/staged_wheel.hpp"

namespace km {

struct Expected {
  bool device_code = false;
  Archs archs;  // that the user named
};

// Throws an Error for a link that no entry of `allow` can make right.
Findings check_build(const StagedWheel& wheel, const BackendResult& built,
                     const Expected& expected);

// Of the fatbins that hold kernels.
Archs kernel_archs(const StagedWheel& wheel);

}  // namespace km

// What a cell's binaries demand of a machine, in the terms of its wheel.
#pragma once

#include "pipeline/wheel_plan.hpp"

namespace km {

// Code that not every CPU of its kind could run.
struct WideCode {
  std::string subject;   // as a message names it
  std::string flag;      // as `wide_cpu_flag` gives it
  bool guarded = false;  // the package is said to test the CPU first
};

// `platform`, or "linux" if the code asks for more of the CPU than that promises. Throws
// InputError then if the user `named` it. `said` holds the warnings that were given, and
// `how_to_allow` tells how to say that code is guarded.
std::string true_platform(const std::vector<WideCode>& code, const std::string& cpu,
                          const std::string& platform, bool named, std::string_view how_to_allow,
                          Strings& said);
// The same for the flags of a manifest's cell.
std::string true_platform(const Cell& cell, const std::string& platform, bool named, Strings& said);

// Adds NVIDIA's wheels of the libraries that targets name, unless Torch brings them or the project
// has its own word on them, also in an extra.
void require_nvidia_wheels(WheelPlan& wheel, const Distribution& distribution);

}  // namespace km

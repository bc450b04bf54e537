// The device passes of a unit's other archs, compiled from slices:
//
//   lead:   preprocess -> slice -> cicc -> slice-check (the PTX of its full pass)
//   others: preprocess -> slice -> cicc -> slice-check (complete), or else a full pass
#pragma once

#include "compile/shortcuts.hpp"

namespace km {

// One arch's steps as nvcc would run them. cicc's last input is the text, and has no source yet.
struct DevicePass {
  Step preprocess;
  Step cicc;
};

struct LeadPass {
  DevicePass steps;
  Output preprocessed;
  StepId cicc = 0;  // its outputs are the PTX and the stub
};

// A pass over the narrowed or the whole unit.
LeadPass add_full_pass(Graph& graph, const UnitBuild& build, DevicePass pass);

// Returns the PTX of each of `others`.
std::vector<Output> add_sliced_passes(Graph& graph, const UnitBuild& build, const LeadPass& lead,
                                      const std::vector<DevicePass>& others);

}  // namespace km

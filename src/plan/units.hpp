#pragma once

#include "plan/cell.hpp"
#include "toolchain/table.hpp"

namespace km {

// `wanted` is the user's list of archs, if any.

// Adds the library of a build.toml to a cell: the binding and the backend's kernel tables. Throws
// InputError for a table that cannot be built.
void add_hub_library(Cell& cell, int standard, const CudaSeries& toolkit, const Archs& wanted);

// The units of a target, in a cell that has CUDA if `cuda` is set. Nothing if the toolkit can
// compile for none of its archs.
std::optional<std::vector<Unit>> target_units(const TargetSpec& target, Cell& cell, bool cuda,
                                              const CudaSeries& toolkit, const Archs& wanted);

}  // namespace km

#pragma once

#include "compile/cell.hpp"
#include "toolchain/table.hpp"

namespace km {

// Adds the binding and the backend's kernel tables to a cell. `wanted` is the user's list of
// archs, if any. Throws InputError for a table that cannot be built.
void add_units(Cell& cell, const CudaSeries& toolkit, const Archs& wanted);

}  // namespace km

#pragma once

#include "compile/cell.hpp"

namespace km {

// Adds the binding and the backend's kernel tables to a cell. `defaults` is the toolkit's list of
// archs, and `wanted` the user's, if any. Throws InputError for a table that cannot be built.
void add_units(Cell& cell, const Archs& defaults, const Archs& wanted);

}  // namespace km

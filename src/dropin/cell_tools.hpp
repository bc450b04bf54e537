// The compilers of a cell, laid out in its work folder as build scripts expect to find them.
#pragma once

#include "dropin/orders.hpp"
#include "dropin/work_folder.hpp"
#include "plan/cell.hpp"

namespace km {

// Points `env` at them, and away from this machine's others. Returns the orders that name them.
Orders lay_out_compilers(const Cell& cell, const Toolchain& toolchain, const WorkFolder& work,
                         Environment& env);

}  // namespace km

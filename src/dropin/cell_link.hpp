// A link of the project's own build, within a cell.
#pragma once

#include "compilers/flags.hpp"
#include "dropin/orders.hpp"

namespace km {

bool is_link(const Flags& flags);

// Runs it with the cell's runtime and marks, and enters it in the ledger. Returns the exit status.
int link_in_cell(Strings argv, const Orders& orders);

}  // namespace km

#pragma once

#include "pipeline/options.hpp"

namespace km {

// Builds the cells into the Hub layout. Returns the exit status.
int build_variants(const CellOptions& options);

}  // namespace km

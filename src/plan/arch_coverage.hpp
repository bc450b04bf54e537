// Whether a whole matrix serves the archs that were asked for.
#pragma once

#include "plan/matrix.hpp"

namespace km {

// In the reason for leaving out a cell whose toolkit has none of them.
constexpr const char* kLacksArchs = "cannot compile for";

// Throws InputError, with the cells' own notes, for one that no cell has code for.
void require_archs_served(const Project& project, const Table& table, const Selection& selection,
                          const Matrix& matrix);

}  // namespace km

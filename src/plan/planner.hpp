#pragma once

#include "plan/matrix.hpp"

namespace km {

// A cell, or a reason, for each point of the axes. Variants' names and lock files are not heeded.
Matrix plan_axes(const Project& project, const Table& table, const Selection& selection);

}  // namespace km

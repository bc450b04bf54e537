// Why a point of the matrix cannot be built.
#pragma once

#include "plan/matrix.hpp"

namespace km {

// Why the engine does not compile a backend, or a system, and the way to it.
std::string not_driven(const std::string& what);

// Empty if there is none. `toolkit` is the cell's, and `archs` are those that were asked for.
std::string obstacle_to(const Cell& cell, const Table& table, const Selection& selection,
                        const CudaSeries& toolkit, const Archs& archs);

}  // namespace km

// C and C++ units. The compiler always reads the source itself, as it is written.
#pragma once

#include "compile/commands.hpp"

namespace km {

// Returns the object.
Output add_host_steps(Graph& graph, const Target& target, const Unit& unit);

}  // namespace km

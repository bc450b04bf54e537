#pragma once

#include "compile/commands.hpp"

namespace km {

// The steps that compile a C or C++ unit. Returns its object.
Output add_host_steps(Graph& graph, const Target& target, const Unit& unit);

}  // namespace km

#pragma once

#include "compile/shortcuts.hpp"

namespace km {

// The steps that compile a C or C++ unit. Returns its object.
Output add_host_steps(Graph& graph, const UnitBuild& build);

}  // namespace km

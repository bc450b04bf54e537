#pragma once

#include "compile/commands.hpp"
#include "compile/nvcc_split.hpp"

namespace km {

// A step whose log is nvcc's plan for the unit.
Step nvcc_plan_step(const Target& target, const Unit& unit);

// Both return the unit's object.
Output add_split_nvcc(Graph& graph, const Target& target, const Unit& unit, const NvccPlan& plan,
                      const NvccSplit& split);
// Never cached: what is not understood cannot be keyed.
Output add_whole_nvcc(Graph& graph, const Target& target, const Unit& unit, const std::string& why);

}  // namespace km

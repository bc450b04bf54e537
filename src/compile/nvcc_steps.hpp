#pragma once

#include <memory>

#include "compile/nvcc_split.hpp"
#include "compile/shortcuts.hpp"

namespace km {

// A step whose log is nvcc's plan for the unit.
Step nvcc_plan_step(const Target& target, const Unit& unit);

struct SplitPlan {
  NvccPlan plan;
  NvccSplit split;
};

// Both return the unit's object.
Output add_split_nvcc(Graph& graph, const UnitBuild& build,
                      const std::shared_ptr<const SplitPlan>& nvcc);
// Never cached: what is not understood cannot be keyed.
Output add_whole_nvcc(Graph& graph, const Target& target, const Unit& unit, const std::string& why);

}  // namespace km

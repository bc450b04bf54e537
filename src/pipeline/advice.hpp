// The way out of compilers' and linkers' errors whose cause lies in the manifest or the toolkit.
#pragma once

#include "pipeline/goal_steps.hpp"

namespace km {

// A hint for the log of a step of one of `goals`, or empty.
std::string advice_for(const std::vector<Goal>& goals, const Step& step, std::string_view log);

}  // namespace km

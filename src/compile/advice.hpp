// The way out of compilers' and linkers' errors whose cause lies in the manifest or the toolkit.
#pragma once

#include "compile/commands.hpp"

namespace km {

// A hint for the log of a step of one of `targets`, or empty.
std::string advice_for(const std::vector<Target>& targets, const Step& step, std::string_view log);

}  // namespace km

// Unused code can still change a binary, by instantiating a kernel or a variable with an
// initialiser.
#pragma once

#include "cut/unit_text.hpp"

namespace km {

// The framework's declarations that may do so.
std::vector<uint32_t> may_instantiate_with_effect(const UnitText& text);

}  // namespace km

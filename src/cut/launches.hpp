// The lead arch's list of instantiations holds for another arch only if that has the same host
// code, and the same of everything that host code can reach.
#pragma once

#include "cut/reach.hpp"

namespace km {

// A line for each declaration of the framework and the project: its digest and, if it is part of
// that, where it is. `slice` says what the arch's slice keeps.
std::string describe_launches(const UnitText& text, const Reach& slice);

// Throws an Error that names a declaration that matters to one, and that the other lacks.
void require_same_launches(std::string_view lead, std::string_view other);

}  // namespace km

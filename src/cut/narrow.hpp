// Narrowing: a pass over a unit without those of the framework's declarations that it cannot use.
// It cuts preprocessed text, so macros, pasted names and every other header are as they were.
#pragma once

#include "cut/unit_text.hpp"

namespace km {

bool includes_framework(std::string_view preprocessed, const HeaderRoots& roots);

// Throws an Error if the text is not understood.
std::string narrow(std::string_view preprocessed, const HeaderRoots& roots);

}  // namespace km

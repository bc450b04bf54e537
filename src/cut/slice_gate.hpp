// Whether slicing a unit is likely to save more than it costs. Only sizes decide, never a clock, so
// that every machine takes the same way. Both throw an Error that says why it is not.
#pragma once

#include "cut/unit_text.hpp"

namespace km {

// Needs only the lead's preprocessed text. `passes` is the number of full passes that slices would
// replace. Returns the most PTX, in bytes, with which it still pays.
size_t ptx_allowance(std::string_view preprocessed, const HeaderRoots& roots, size_t passes);

void require_within(size_t allowance, size_t ptx_bytes);

}  // namespace km

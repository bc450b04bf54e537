#pragma once

#include "formats/document.hpp"

namespace km {

// The text of entry_points.txt for a `[project]` table; empty if it has none. Throws InputError.
std::string entry_points_text(const Value& project);

// True for "a" and "a.b_2".
bool is_dotted_identifier(std::string_view text);

}  // namespace km

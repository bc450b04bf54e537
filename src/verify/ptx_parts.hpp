#pragma once

#include "verify/code_parts.hpp"

namespace km {

// A part for each function, variable and directive. Set aside: comments, the order of the parts,
// the numbers that cicc gives to labels, literals and files, and files' times and sizes.
// Variables are optional unless the host code uses them.
CodeParts ptx_parts(std::string_view ptx, const std::set<std::string>& used_by_host = {});

// Whether cicc made up this variable's name by counting, as it does for string literals.
bool is_numbered_literal(std::string_view name);

// Whether it is a section in which -G describes types and variables to a debugger. These are full
// of offsets that move with the module id's length, and are not compared.
bool describes_source(std::string_view section);

}  // namespace km

// A cubin as parts. Its tables name symbols by index and variables by offset, and one unused
// variable moves them all; so each is spelled by name instead.
#pragma once

#include "verify/code_parts.hpp"

namespace km {

struct Cubin {
  CodeParts parts;
  // Machine code is kept apart from `parts`, by section: see machine_code.hpp.
  CodeParts code;
  // What constant bank 4 holds at each offset: the address of a variable or an outside function.
  std::map<uint64_t, std::string> addresses;
  size_t kernels = 0;
};

// Variables are optional unless the host code uses them. Damage throws an Error.
Cubin read_cubin(std::string_view bytes, const std::string& name,
                 const std::set<std::string>& used_by_host);

}  // namespace km

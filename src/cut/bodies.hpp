// The function bodies that a device pass can do without.
//
// Other code sees a function's declaration. It sees the body only if the function is constexpr or
// has a deduced return type. And a device pass emits no host function.
#pragma once

#include "cut/sight.hpp"

namespace km {

// It does not compile as device code, so the compiler checks that the function is the host's.
inline constexpr std::string_view kEmptiedBody = "{throw;}";

// Each vector has an entry for every declaration. The `fixed` ones and `launchers` keep theirs.
// So do templates, unless the unit asks the same of them as in the host pass.
std::vector<bool> bodies_to_empty(const UnitText& text, const Sight& sight,
                                  const std::vector<bool>& fixed,
                                  const std::vector<bool>& launchers, bool same_as_host);

}  // namespace km

// Code that nothing uses still matters by what it instantiates. These find such code.
#pragma once

#include "cut/unit_text.hpp"

namespace km {

// For each declaration, whether it names a template of kernels or of device variables, or something
// that leads to one. A device pass must see those. `guard_kernel_instances` also has the host
// compiler find each missing kernel. Throws an Error for a template whose uses cannot be followed.
std::vector<bool> find_launchers(const UnitText& text);

// A class template's instance is fixed by its first use, which may be in dropped code. So this
// throws an Error if the unit later declares what a library's template may have found missing.
void require_no_late_answers(const UnitText& text);

// The compiler numbers the types that have no name, and writes those numbers into symbols.
bool declares_unnamed_type(const UnitText& text, uint32_t declaration);

}  // namespace km

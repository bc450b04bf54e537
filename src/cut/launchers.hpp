// A guess at the host code that instantiates kernels, which a device pass must see. A wrong guess
// costs time only: `guard_kernel_instances` has the host compiler find each missing kernel.
#pragma once

#include "cut/unit_text.hpp"

namespace km {

// For each declaration, whether it names a kernel template, or something that leads to one.
std::vector<bool> find_launchers(const UnitText& text);

}  // namespace km

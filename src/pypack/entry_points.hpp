// entry_points.txt: `[group]` lines, each followed by lines of `name = module:object`.
#pragma once

#include "base/text.hpp"

namespace km {

// What installers or PyPI would stumble over, each as "line 3 has ...".
Strings entry_point_problems(std::string_view text);

}  // namespace km

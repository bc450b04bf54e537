// People write a flag's path from the project's folder, but compilers run elsewhere.
#pragma once

#include "project/project.hpp"

namespace km {

// Puts `{root}/` before each relative path in the project's flags that leads somewhere from there.
// Any other stays, since `-include cstdint`, for one, is searched for.
void root_flag_paths(Project& project);

}  // namespace km

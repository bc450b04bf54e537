#pragma once

#include "formats/kernel_name.hpp"
#include "project/project.hpp"

namespace km {

// Reads any edition of build.toml, from v1 to 5. Touches no file.
Project parse_build_toml(const Value& manifest);

}  // namespace km

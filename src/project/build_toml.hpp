#pragma once

#include "project/project.hpp"

namespace km {

// Reads any edition of build.toml, from v1 to 5. Touches no file.
Project parse_build_toml(const Value& manifest);

// Lower-case letters, digits and dashes, as the loader demands.
bool is_kernel_name(std::string_view name);

}  // namespace km

#pragma once

#include "formats/kernel_name.hpp"
#include "project/project.hpp"

namespace km {

constexpr int kNewestEdition = 6;

// Reads build.toml of edition 3 or later. Touches no file.
Project parse_build_toml(const Value& manifest);

}  // namespace km

#pragma once

#include "project/project.hpp"

namespace km {

// The generators.json of an export, which data/cmake/generate.py reads.
std::string exported_generators(const Project& project);

}  // namespace km

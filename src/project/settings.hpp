#pragma once

#include "project/project.hpp"

namespace km {

// Adds `[tool.kernmill]` of a pyproject.toml to `project`, and finds its targets' sources.
void apply_settings(const Value& pyproject, Project& project);

}  // namespace km

#pragma once

#include "pipeline/wheel_plan.hpp"

namespace km {

// Throws InputError for a setting at which packing would fail, once everything is compiled.
void check_packing_settings(const ProjectWheels& project);

}  // namespace km

// A forecast of what cells will share, for `plan`. The build itself decides by content.
#pragma once

#include <functional>

#include "plan/cell.hpp"

namespace km {

// Whether a unit of the project in that folder includes headers of the framework, by the look of
// its includes. Each file is read once.
using FrameworkForecast = std::function<bool(const fs::path&, const Unit&)>;
FrameworkForecast framework_forecast();

struct Sharing {
  bool framework_headers = false;  // by the look of its includes
  // An earlier cell that should give the same object, or failing that the same device code.
  std::string object_with;
  std::string device_code_with;
};

// For each cell, for each unit of each of its binaries.
std::vector<std::vector<Sharing>> forecast_sharing(const std::vector<Cell>& cells);

}  // namespace km

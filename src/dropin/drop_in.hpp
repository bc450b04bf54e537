// `kernmill wheel` for a folder or an sdist with no manifest.
//
// The planner gives it cells as it would one extension module. For each, the project's own backend
// runs in a copy, under the hooks of `kernmill run`, so that every compiler becomes a launcher.
// Those hold its commands to the cell, and note each link. The wheel is then checked against those
// notes, labelled and audited.
#pragma once

#include "pipeline/wheel_build.hpp"

namespace km {

// The flags for such a project, as typed.
struct DropInOptions {
  Strings settings;
  Strings requirements;
  std::string copy_from;
  Strings allow;
};

// As `build_wheels`, which gets the projects that have a manifest. Returns the exit status.
int build_any_wheels(CellOptions options, WheelOptions own, const DropInOptions& drop_in);

}  // namespace km

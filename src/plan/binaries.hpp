// Which of a project's targets a cell builds, and with what.
#pragma once

#include "plan/cell.hpp"
#include "toolchain/table.hpp"

namespace km {

struct TargetChoices {
  Strings selected;  // all, if it is empty
  const CudaSeries& toolkit;
  const Archs& archs;      // the user's list, if any
  int torch_standard = 0;  // of the cell's Torch
  Version limited_python;  // the headers for the limited API
};

// Adds a binary or a skip for each target of the cell's backend.
void add_targets(Cell& cell, const TargetChoices& choices);

// `names` and the targets that they link to. Throws InputError for an unknown name.
Strings with_linked_targets(const Project& project, Strings names);

}  // namespace km

// Which of a project's binaries a cell builds, and the units of each.
#pragma once

#include <unordered_map>

#include "plan/cell.hpp"
#include "toolchain/table.hpp"

namespace km {

struct BinaryChoices {
  Strings selected;  // targets; all, if it is empty
  const CudaSeries& toolkit;
  const Archs& archs;      // the user's list, if any
  int torch_standard = 0;  // of the cell's Torch
  Version limited_python;  // the headers for the limited API
};

// Adds the library of a build.toml: the binding and the backend's kernel tables. Throws InputError
// for a table that cannot be built.
void add_kernel(Cell& cell, const BinaryChoices& choices);
// Adds a binary or a skip for each target of the cell's backend.
void add_targets(Cell& cell, const BinaryChoices& choices);

// A file that several groups list is one unit, with the settings of all. `places` indexes `units`.
void add_unit(std::vector<Unit>& units, std::unordered_map<std::string, size_t>& places, Unit own,
              const Value& origin);

// `names` and the targets that they link to. Throws InputError for an unknown name.
Strings with_linked_targets(const Project& project, Strings names);

}  // namespace km

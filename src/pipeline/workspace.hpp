// The projects that a command was given, and their cells.
#pragma once

#include <list>

#include "pipeline/options.hpp"
#include "plan/matrix.hpp"
#include "toolchain/pinned.hpp"

namespace km {

struct PlannedProject {
  Project project;
  Table table;
  Selection selection;
  Matrix matrix;
  UserFlags flags;  // each binary has them too
};

// A list, since cells point at their project. Downloads only a Torch or CUDA that is newer than
// the version table.
std::list<PlannedProject> plan_projects(const MatrixOptions& options,
                                        Product product = Product::either);

// The same for projects that are loaded already.
std::list<PlannedProject> plan_loaded(std::vector<Project> loaded, const MatrixOptions& options,
                                      Product product);

// Says what is left out, and throws if that is everything.
void require_cells(const std::list<PlannedProject>& projects);

// Says which of the variables that hold flags or name compilers are used.
void tell_of_variables(const std::list<PlannedProject>& projects);

// Throws for a missing source or a cell that is left with no target, and in strict mode for
// whatever is left out.
void require_targets(const std::list<PlannedProject>& projects, bool strict);

// What the project asks of this cell and the selection leaves out, like "the arch 9.0".
Strings left_out_of(const PlannedProject& planned, const Cell& cell);

// Fetches the pinned toolchains of every cell, and the generators' packages.
PinnedToolchains install_toolchains(const PlannedProject& planned, Store& store, bool locked);
// The folder of the generator's `requires`. Empty if no cell needs them, or the host provides all.
fs::path install_packages(const Generator& generator, const PlannedProject& planned,
                          PinnedToolchains& pinned);
// For a build, which only warns if kernmill.lock cannot be written.
void record_pins(const PinnedToolchains& pinned, const Project& project);

Value left_out_json(const std::list<PlannedProject>& projects);
// The selected targets that the cell does without.
Value skipped_json(const Cell& cell);
}  // namespace km

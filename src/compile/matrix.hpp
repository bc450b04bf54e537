// Which cells a project has. Decides from values alone: runs nothing and reads no file.
#pragma once

#include "compile/cell.hpp"
#include "toolchain/host.hpp"
#include "toolchain/table.hpp"

namespace km {

struct Selection {
  Axes axes;  // each replaces the project's own
  Strings variants;
  // Set for `--toolchain host`, whose versions replace both.
  std::optional<HostFacts> host;
};

struct LeftOut {
  std::string name;  // a backend or a variant
  std::string reason;
  bool operator==(const LeftOut&) const = default;
};

struct Matrix {
  std::vector<Cell> cells;
  std::vector<LeftOut> left_out;
};

Matrix plan_matrix(const Project& project, const Table& table, const Selection& selection);

// Narrows `selection` to the one cell that the active Python would load on GPUs of `gpus`.
Selection select_local(const Project& project, const Table& table, Selection selection,
                       const HostFacts& active, const Archs& gpus);

}  // namespace km

// Which cells a project has. Decides from values alone: runs nothing and reads no file.
#pragma once

#include "plan/cell.hpp"
#include "project/locked_torch.hpp"
#include "toolchain/host.hpp"
#include "toolchain/table.hpp"

namespace km {

// What the cells are for. The Hub layout has no place for the targets of pyproject.toml.
enum class Product { hub, wheels, either };

struct Selection {
  Axes axes;  // each replaces the project's own
  Strings variants;
  // Set for `--toolchain host`, whose versions replace both.
  std::optional<HostFacts> host;

  Product product = Product::hub;
  Strings targets;
  bool one_wheel = false;  // so none with only Python comes unasked
  bool tag_each_python = false;
  std::optional<PythonVersion> active_python;  // serves where no other is named
  bool local = false;                          // so the active Python is known to have its Torch
  bool ambient_archs = false;  // they are TORCH_CUDA_ARCH_LIST's, which images set for any project
  // Set if a lock file gives the versions that `axes` does not.
  std::function<LockedTorch(const std::string& cpu, const Version& python)> locked;
};

// Whether the cells depend on the version of Python.
bool has_python_axis(const Project& project, const Selection& selection);

constexpr const char* kExportBuildsIt = "`kernmill export cmake` writes a project that builds it";

struct LeftOut {
  std::string name;  // a backend or a variant
  std::string reason;
  bool operator==(const LeftOut&) const = default;
};

struct Matrix {
  std::vector<Cell> cells;
  std::vector<LeftOut> left_out;
  Strings excluded;  // by the project, so strict mode does not mind them
};

// Throws InputError if an arch that was asked for would get no code in any cell.
Matrix plan_matrix(const Project& project, const Table& table, const Selection& selection);

// The backends of a build.toml on Windows and macOS, which no selection gives a cell.
std::vector<LeftOut> other_systems(const Project& project);

}  // namespace km

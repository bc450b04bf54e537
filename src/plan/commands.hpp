// A binary's compile commands: for a build.toml as kernel-builder's release builds have them, and
// for a target as Torch's CUDAExtension does.
#pragma once

#include "base/path_map.hpp"
#include "plan/cell.hpp"

namespace km {

// How units are compiled. None of it changes what they compile to.
struct Shortcuts {
  bool plain = false;  // none at all, and no cache
  bool narrowing = true;
  bool slicing = true;
  bool probing = true;
  bool always = false;  // cut even where it may not pay
};

// One binary that a build is to make, with the cell that it is for and that cell's toolchain.
struct Goal {
  const Cell& cell;          // of the plan, which outlives it
  const CellBinary& binary;  // one of the cell's, or an empty one if it compiles nothing
  Toolchain toolchain;
  std::string id;         // the extension's
  bool for_here = false;  // it stays on this machine, and so may name its paths
  Shortcuts shortcuts;
  std::string program;        // identifies kernmill itself, by content
  std::string site_packages;  // to search at load time, for an editable install

  std::string library_name() const;
  // The project and every toolchain. The paths below are in it.
  PathMap paths() const;
  std::string cxx() const;
  std::string cc() const;
  std::string cuda_path(const std::string& path) const;
  std::string framework_path(const std::string& path) const;
  // The flags that the user gave for the unit, in its table or the environment.
  Flags own_flags(const Unit& unit) const;
  Invocation command(const Unit& unit) const;
};

// What nvcc adds by itself, for other compilers.
Strings toolkit_include_flags(const Goal& goal);
// With `{root}` as a step sees the project's folder.
Strings with_root(Strings flags);

}  // namespace km

#pragma once

#include "project/project.hpp"
#include "toolchain/toolchain.hpp"

namespace km {

enum class Language { c, cxx, cuda };

// One source file, with the settings of every table that lists it.
struct Unit {
  std::string path;
  Language language = Language::cxx;
  Strings include;
  Strings flags;
  Archs archs;
  bool operator==(const Unit&) const = default;
};

// One point of the matrix: a variant, and all that goes into it.
struct Cell {
  const Project* project = nullptr;
  Variant variant;
  Needs needs;
  int standard = 17;
  std::vector<Unit> units;
  Strings notes;  // what a user might not expect

  bool compiled() const { return variant.framework != Framework::noarch; }
  // Of all its units.
  Archs archs() const {
    Archs all;
    for (const Unit& unit : units) append(all, unit.archs);
    return merge_archs(all);
  }
};

}  // namespace km

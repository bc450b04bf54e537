// The versions of Python and Torch that a project says it can be installed with.
#pragma once

#include "plan/cell.hpp"
#include "pypack/pep440.hpp"

namespace km {

struct Limits {
  SpecifierSet python;
  SpecifierSet torch;

  // Why pip would refuse the cell's wheel, or empty.
  std::string against_python(const Cell& cell) const;
  std::string against_torch(const Cell& cell) const;
};

// What cannot be parsed is left for the backend or the audit to report.
Limits limits_of(const std::string& requires_python, const Strings& requirements);

}  // namespace km

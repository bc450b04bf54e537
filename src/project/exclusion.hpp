// `exclude` in [tool.kernmill.matrix]: the combinations that a project does not ship.
#pragma once

#include "formats/document.hpp"
#include "formats/variant.hpp"

namespace km {

struct Axes;

// Covers a cell that has, on each axis that is not empty, one of its values. A version stands for
// all that begin with it, so "11" covers 11.8.
struct Exclusion {
  std::vector<Version> torch;
  std::vector<Version> cuda;
  std::vector<PythonVersion> python;
  Strings backends;
  Strings cpus;
  Strings cxx_abis;

  bool covers(const Variant& variant, const std::optional<Version>& torch_release,
              const std::optional<PythonVersion>& own_python) const;
};

// Throws InputError for a value that the same axis of `declared` does not have.
std::vector<Exclusion> parse_exclusions(const Value& list, const Axes& declared);

}  // namespace km

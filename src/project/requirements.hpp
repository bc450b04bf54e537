// What a distribution requires: `[project]`'s lists, `[tool.kernmill.dependencies]` with its
// requirements files, and build.toml's `python-depends`.
#pragma once

#include "project/distribution.hpp"
#include "pypack/pep508.hpp"

namespace km {

using RequirementList = std::vector<Requirement>;

struct Requirements {
  // By "all", a backend, or a CUDA such as "cu12" or "cu129".
  std::map<std::string, RequirementList> scopes;
  std::map<std::string, RequirementList> extras;  // by canonical name
  Strings files;                                  // that were read, relative to the root

  // For one wheel, without repeats. One that serves all backends offers each as an extra.
  Requirements narrowed(const WheelFlavor& flavor) const;
};

// Throws InputError.
Requirements read_requirements(const Distribution& distribution);

// Adds what a cell requires, such as its Torch. Throws if the project rules that out.
void add_cell_requirements(const Distribution& distribution, const Strings& added,
                           RequirementList& requirements);

}  // namespace km

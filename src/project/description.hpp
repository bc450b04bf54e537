// The parts of `[project]` that are the same in every wheel, as they are written into one.
#pragma once

#include "project/distribution.hpp"
#include "pypack/core_metadata.hpp"

namespace km {

struct Description {
  CoreMetadata fields;                          // all but the name, versions and requirements
  std::string entry_points;                     // the text of entry_points.txt
  std::map<std::string, std::string> licenses;  // texts, by path from the root
  Strings files;                                // that were read, relative to the root
};

// Throws InputError.
Description describe(const Distribution& distribution);

}  // namespace km

// The parts of `[project]` that are the same in every wheel, as they are written into one.
#pragma once

#include "formats/document.hpp"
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

// The text of entry_points.txt for a `[project]` table; empty if it has none. Throws InputError.
std::string entry_points_text(const Value& project);

// True for "a" and "a.b_2".
bool is_dotted_identifier(std::string_view text);

}  // namespace km

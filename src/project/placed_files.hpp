// The list of what editable builds have put into a project's folder. No other build takes those
// files for sources, and no editable build replaces any other.
#pragma once

#include <set>

#include "base/files.hpp"

namespace km {

// In the project's folder. It holds the list and the editable wheel, and git ignores it.
constexpr const char* kEditableFolder = ".kernmill-editable";

// Their paths from the root. One that has been changed since is the user's.
std::set<std::string> placed_files(const fs::path& root);

// A link's content is where it points.
struct Placement {
  std::string path;
  std::string sha256;
};

// Call it before they are put there, so that a killed build leaves none off the list.
void list_placements(const fs::path& root, const std::vector<Placement>& coming);

}  // namespace km

// `[tool.kernmill.version]`: the version of a release, and the facts that it is made from.
#pragma once

#include "project/distribution.hpp"

namespace km {

// From flags. An empty one is looked up in the environment, then in the sdist or in git.
struct ReleaseOverrides {
  std::string version;
  std::string date;
  std::string commit;
  std::string branch;
};

struct Release {
  std::string version;  // normalised; without the label of a cell
  std::string date;     // YYYYMMDD, in UTC
  std::string commit;   // empty if unknown
  std::string branch;   // empty if unknown
  std::string tag;
  bool from_sdist = false;
};

// Asks git and the clock, so call it once for a command. Throws InputError.
Release resolve_release(const Distribution& distribution, const ReleaseOverrides& overrides);

// Whether the project is a checkout with uncommitted changes to its own files.
bool has_changes(const Distribution& distribution);

// With the cell's local label, if the project has a template for one.
std::string wheel_version(const Distribution& distribution, const Release& release,
                          const WheelFlavor& flavor);

}  // namespace km

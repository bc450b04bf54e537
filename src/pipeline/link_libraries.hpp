// The shared libraries that a binary names, and where it looks for them once it is installed.
#pragma once

#include "pipeline/goal_steps.hpp"

namespace km {

// One that is linked through a stub, since it is only there at run time.
struct StubbedLibrary {
  std::string soname;
  fs::path model;      // whose exports the stub gets; with none it is empty
  std::string folder;  // from site-packages, if a wheel installs it
  bool if_used = false;
};

struct LinkLibraries {
  std::vector<StubbedLibrary> stubbed;
  // Of the driver and the toolkit, for a build.toml, which cannot name any. Each is needed if used.
  std::vector<StubbedLibrary> offered;
  std::vector<fs::path> toolkit_archives;  // that the target names
  Strings archives;                        // as a step sees them
  Strings searched;                        // for `-l`
};

// A file in the toolkit's folder of libraries, as a step sees it.
std::string toolkit_file(const Goal& goal, const fs::path& file);
// Throws InputError for a library that the cell's CUDA does not have.
LinkLibraries link_libraries(const Goal& goal);
// The binary's DT_RUNPATH. Empty outside a wheel.
Strings search_path(const Goal& goal, const LinkLibraries& libraries);

}  // namespace km

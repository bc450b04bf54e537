// The shared libraries that a binary names, and where it looks for them once it is installed.
#pragma once

#include "compile/commands.hpp"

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
  Strings archives;  // as a step sees them
  Strings searched;  // for `-l`
};

// Throws InputError for a library that the toolkit lacks.
LinkLibraries link_libraries(const Target& target);
// The binary's DT_RUNPATH. Empty outside a wheel.
Strings search_path(const Target& target, const LinkLibraries& libraries);

}  // namespace km

// `[tool.kernmill.package]`: the files of the source tree that go into a wheel.
#pragma once

#include "project/distribution.hpp"

namespace km {

struct PackageFile {
  std::string path;  // in the wheel
  fs::path source;
  bool executable = false;
};

// The folders and modules that a wheel installs at its top level, relative to the root.
Strings package_roots(const Distribution& distribution);

// Sorted by path. Throws InputError.
std::vector<PackageFile> package_files(const Distribution& distribution);

}  // namespace km

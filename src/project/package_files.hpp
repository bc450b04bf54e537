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

// Sorted by path. Throws InputError, also for a setting that matches no file, unless the hook that
// may write such files has yet to run.
std::vector<PackageFile> package_files(const Distribution& distribution, bool before_hook = false);

// Where the wheel has the version file, or nothing if the project has none.
std::optional<std::string> version_file_path(const Distribution& distribution);

// Whether an archive should mark the file executable. Some file systems mark every file.
bool is_program(const fs::path& file);

}  // namespace km

// `[tool.kernmill.package]`: the files of the source tree that go into a wheel or a variant.
#pragma once

#include "project/distribution.hpp"
#include "project/project.hpp"
#include "project/source_tree.hpp"

namespace km {

struct PackageFile {
  std::string path;    // in the wheel
  std::string origin;  // from the root
  fs::path source;
  SourceFile state;
  bool executable = false;
};

// The folders and modules that a wheel installs at its top level, relative to the root.
Strings package_roots(const Distribution& distribution);

// Where the project has a path of the wheel; empty if it lies in none of the packages.
std::string place_in_packages(const Strings& roots, const std::string& path);

struct PackageMoment {
  bool before_hook = false;    // which may yet write what the settings name
  std::set<std::string> made;  // by the hook, from the root
  bool ignored_too = false;    // to see what a hook makes
};

// Sorted by path. Throws InputError, also for a setting that matches no file.
std::vector<PackageFile> package_files(const Distribution& distribution,
                                       const PackageMoment& moment = {});

// Those of a build.toml's package that its variants have: Python files, and those of `pyext`.
SourceFiles variant_package(const Project& project, SourceTree& tree);
// The files that go to the Hub beside the variants.
SourceFiles benchmark_files(SourceTree& tree);

// Where the wheel has the version file, or nothing if the project has none.
std::optional<std::string> version_file_path(const Distribution& distribution);

// Whether an archive should mark the file executable. Some file systems mark every file.
bool is_program(const fs::path& file);

}  // namespace km

// The CMakeLists.txt of an export.
#pragma once

#include "package/cmake_export.hpp"

namespace km {

// Where the export has its modules.
constexpr const char* kCmakeModules = "cmake/kernmill";

struct InstalledFile {
  std::string group;  // as data/cmake/install.cmake names them
  std::string from;   // in the sources, or in the modules' folder if it is generated
  std::string to;
  bool generated = false;
};

// What `cmake_export` has decided.
struct ExportPlan {
  Strings backends;
  std::string source_dir;  // from CMakeLists.txt
  std::string digest;
  // Include folders outside the project, and where their copies are, from the sources.
  std::map<std::string, std::string> moved;
  std::vector<InstalledFile> files;
};

// What the library of a build.toml is for one backend, as far as the manifest says.
Variant exported_variant(const Project& project, const std::string& backend);

std::string cmake_lists(const Project& project, const Table& table, const ExportOptions& options,
                        const ExportPlan& plan);

}  // namespace km

// A CMake project that builds a kernmill project without kernmill. Its CMakeLists.txt only
// declares; the modules of data/cmake do the work, once the platform and toolkit are known.
#pragma once

#include "package/hub_layout.hpp"
#include "toolchain/table.hpp"

namespace km {

struct ExportOptions {
  Identity identity;  // of a build.toml
  fs::path out;       // where CMakeLists.txt will be, as an absolute path
  bool copy_sources = true;
  // Each is all, or the project's own, if it is empty.
  Strings backends;
  Strings targets;
  Archs archs;
};

// By their paths in `out`. Writes nothing. Throws InputError.
FileSet cmake_export(const Project& project, const Table& table, const ExportOptions& options,
                     FileDigests& digests);

// Of the manifests and all that a compiler may read. It ties binaries that an export has built to
// the sources that they are packed with.
std::string source_digest(const Project& project, FileDigests& digests);

}  // namespace km

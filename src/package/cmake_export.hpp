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

// An export's folder. It lists its own files, so that a later export replaces those and no other.
// Touches only what differs, so that a build folder made from it stays fresh. Returns those paths.
// Without `force`, throws InputError before it writes if a file there is someone else's or edited.
Strings write_export(const fs::path& dir, const FileSet& files, bool copied_sources, bool force,
                     FileDigests& digests);

// What is left of an export without copied sources, with its listing last.
Strings exported_files(const fs::path& dir);
// Removes the file, and then each folder above it within `dir` that is left empty.
void remove_with_empty_folders(const fs::path& dir, fs::path path);

}  // namespace km

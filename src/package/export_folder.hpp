// An export's folder. It lists its own files, so that a later export replaces those and no other.
#pragma once

#include "package/hub_layout.hpp"

namespace km {

// Touches only what differs, so that a build folder made from it stays fresh. Returns those paths.
// Without `force`, throws InputError before it writes if a file there is someone else's or edited.
Strings write_export(const fs::path& dir, const FileSet& files, bool copied_sources, bool force,
                     FileDigests& digests);

// What is left of an export without copied sources, with its listing last.
Strings exported_files(const fs::path& dir);
// Removes the file, and then each folder above it within `dir` that is left empty.
void remove_with_empty_folders(const fs::path& dir, fs::path path);

}  // namespace km

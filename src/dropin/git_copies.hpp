// Makes each git checkout in a project's copy stand alone, and look as the user's does. Scripts
// read their version from it, and update submodules.
#pragma once

#include <set>

#include "dropin/folder_copy.hpp"

namespace km {

// For each checkout, by its path from the folder that holds the copies: the tracked files that the
// user has changed.
using Checkouts = std::map<fs::path, Strings>;

// Call it before any other of these.
void forget_named_repository();

// The checkout that tracks a file.
struct Tracker {
  fs::path top;
  std::set<fs::path> ignored;  // files and folders in it, if the file lies below its top
};
std::optional<Tracker> tracker_of(const fs::path& file);
bool is_tracked(const fs::path& file);

Checkouts detach_checkouts(const Originals& originals, const fs::path& base);

// Or the files that kernmill left out would turn a release's version into that of a dirty tree.
void hide_own_changes(const Checkouts& checkouts, const fs::path& base);

}  // namespace km

// A copy of a project that has no manifest, so that its own build never writes into the user's.
#pragma once

#include "dropin/git_copies.hpp"

namespace km {

bool is_source_archive(const fs::path& path);
// Whether it is a Python project with no kernmill manifest.
bool lacks_manifest(const fs::path& dir);

// Throws an InputError for a file that is no such archive, or an archive that is missing.
void require_folder_or_sdist(const fs::path& path);

// It is the same for every checkout, so that they share their compiles, unless the project at
// `root` reads its version from the name of `top`.
std::string name_for_copy(const fs::path& top, const fs::path& root);

struct Snapshot {
  fs::path top;    // all that is copied
  fs::path inner;  // the project, from there
  Checkouts checkouts;

  fs::path root() const { return inner.empty() ? top : top / inner; }
  // Of every file but git's own.
  std::string digest() const;
};

// Both copy into `scratch`, and leave out what earlier builds have made.
Snapshot snapshot_sdist(const fs::path& archive, const fs::path& scratch);
// Without `named_top`, all of the checkout that tracks the project is copied, less what git ignores
// outside the project. Earlier wheels in `out` are left out, as are the folders of `passed_over`.
Snapshot snapshot_folder(const fs::path& project, const std::optional<fs::path>& named_top,
                         const fs::path& scratch, const fs::path& out,
                         const std::vector<fs::path>& passed_over);

// For one build, in a folder named as that of the snapshot, for the links that lead back to it.
// Files keep their times, but what was compiled earlier cannot pass for up to date.
Snapshot copy_of(const Snapshot& snapshot, const fs::path& to);

}  // namespace km

// A copy of a project that has no manifest, so that its own build never writes into the user's.
#pragma once

#include "dropin/git_copies.hpp"

namespace km {

bool is_source_archive(const fs::path& path);
// Whether it is a Python project with no kernmill manifest.
bool lacks_manifest(const fs::path& dir);

inline constexpr const char* kProjectFolder = "project";

struct Snapshot {
  fs::path top;    // all that is copied
  fs::path inner;  // the project, from there
  Checkouts checkouts;

  fs::path root() const { return inner.empty() ? top : top / inner; }
  // Of every file but git's own.
  std::string digest() const;
};

// Both fill the new folder `to`. Of a folder, what earlier builds have left is not copied, there or
// in `out`, nor are those of `passed_over`.
Snapshot snapshot_sdist(const fs::path& archive, const fs::path& to);
Snapshot snapshot_folder(const fs::path& top, const fs::path& project, const fs::path& to,
                         const fs::path& out, const std::vector<fs::path>& passed_over);

// For one build, in a folder named as that of the snapshot, for the links that lead back to it.
// Files keep their times, but what was compiled earlier cannot pass for up to date.
Snapshot copy_of(const Snapshot& snapshot, const fs::path& to);

}  // namespace km

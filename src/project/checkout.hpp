// What git knows about a project's folder.
#pragma once

#include "base/files.hpp"

namespace km {

// Trimmed stdout, or nothing if git fails or is missing.
std::optional<std::string> git(const fs::path& dir, const Strings& args);
// The paths that `git ls-files` lists with these flags, relative to `dir`.
Strings git_files(const fs::path& dir, const Strings& flags);

// Whether a repository tracks the project's manifest: a project may lie, untracked, inside some
// other. Throws if there is a repository that git cannot read, rather than guess without it.
bool is_checkout(const fs::path& root);

// Whether the folder is an unpacked sdist, about which no repository around it has anything to say.
inline bool is_sdist(const fs::path& root) { return is_file(root / "PKG-INFO"); }

}  // namespace km

// What git knows about a project's folder.
#pragma once

#include "base/files.hpp"

namespace km {

// Trimmed stdout, or nothing if git fails or is missing.
std::optional<std::string> git(const fs::path& dir, const Strings& args);
// What it prints with `-z`; nothing if it fails.
Strings git_records(const fs::path& dir, const Strings& args);

// Whether the folder is the top of a repository, a worktree or a submodule.
bool is_repository(const fs::path& dir);
std::optional<fs::path> repository_around(fs::path dir);
// The repositories that hold the one around `dir` as a submodule, from the nearest outwards.
std::vector<fs::path> superprojects(const fs::path& dir);

// Whether a repository tracks the project's manifest: a project may lie, untracked, inside some
// other. Throws if there is a repository that git cannot read, rather than guess without it.
bool is_checkout(const fs::path& root);

// Whether the folder is an unpacked sdist, about which no repository around it has anything to say.
inline bool is_sdist(const fs::path& root) { return is_file(root / "PKG-INFO"); }

}  // namespace km

// Patterns for paths with `/`. `*` and `?` stay within one name, `**` as a whole name stands for
// any number of folders, and `[a-z]` or `[!a-z]` for one character.
#pragma once

#include "base/files.hpp"

namespace km {

// False for a plain path.
bool is_glob(std::string_view text);
// Of the whole path.
bool glob_matches(std::string_view pattern, std::string_view path);
// `flags` are those of fnmatch, so that a backslash escapes unless they forbid it.
bool glob_matches(std::string_view pattern, std::string_view path, int flags);
// True also if the pattern matches a folder that holds the path.
bool glob_covers(std::string_view pattern, std::string_view path);
bool glob_may_match_below(std::string_view pattern, std::string_view folder);

// A link to a folder above itself, which a walk would repeat without end.
bool leads_back(const fs::path& dir);

}  // namespace km

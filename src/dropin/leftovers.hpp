// Tells what earlier builds have left in a project from what it brings along.
#pragma once

#include "base/files.hpp"

namespace km {

// A build would take these for up to date, and ship what was compiled for another cell.
bool is_left_by_a_build(const fs::path& path);
// Nothing tells an archive's own modules from stale ones, which `not-built-here` then catches.
void remove_what_builds_left(const fs::path& dir);
// An object with no source of its name is one that the project brings along, and stays. So does
// other compiled code, but as older than every source, so that make and its like renew it.
void outdate_compiled_files(const fs::path& top, const fs::path& project);

// Whether its setup.py, or a file of packaging settings beside that, has this text.
bool settings_mention(const fs::path& root, std::string_view text);
fs::file_time_type start_of(int year);

}  // namespace km

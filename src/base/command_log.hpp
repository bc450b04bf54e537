// What `--verbose` prints.
#pragma once

#include "base/path_map.hpp"

namespace km {

void show_commands();
// After `show_commands`, prints it as one line, quoted as a shell needs it and without passwords.
void log_command(std::string_view prefix, const Strings& argv, const PathMap& paths = {});

// With the real path in each word that is a path in a mount, or an -I of one.
Strings with_real_words(Strings words, const PathMap& paths);

}  // namespace km

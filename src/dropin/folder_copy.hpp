// Copies of folders through whose links nothing can be written to the originals.
#pragma once

#include <map>

#include "base/files.hpp"

namespace km {

using PathFilter = std::function<bool(const fs::path&)>;
using Originals = std::map<fs::path, fs::path>;  // by their copies

// What a link leads to outside `from` is copied too, into a folder beside `to`, unless it is large.
// Then the link is left out, with a warning. `from` is a canonical path.
Originals copy_with_linked(const fs::path& from, const fs::path& to, const PathFilter& is_wanted);
// That folder, which exists only if there is such a link.
fs::path linked_beside(const fs::path& copy);

// Empty if it can be: it may be too large for sources, or unreadable.
std::string reason_not_to_copy(const fs::path& target, const PathFilter& is_wanted);

// Links stay as they are.
void copy_folder(const fs::path& from, const fs::path& to, const PathFilter& is_wanted = {});

// As `list_files`, without git's own, and with each folder once however many links lead to it.
Strings files_in_reach(const fs::path& root);

}  // namespace km

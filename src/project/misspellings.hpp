// Mistakes in pyproject.toml that no reader of a setting would see, because what is misspelt is
// simply not there for it: a table's name, or a folder.
#pragma once

#include "project/generators.hpp"

namespace km {

// Each throws InputError.
void check_table_names(const Value& pyproject);
// `settings` is `[tool.kernmill]`. A folder may be absent, as that of a submodule is, but not
// beside one that it looks like.
void check_include_folders(const Value& settings, const fs::path& root,
                           const Generators& generators);

// "did you mean ...?" for a path or pattern that leads nowhere, or empty.
std::string path_hint(const fs::path& root, const std::string& path);

}  // namespace km

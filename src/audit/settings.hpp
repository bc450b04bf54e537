#pragma once

#include "base/files.hpp"

namespace km {

// The codes of `[tool.kernmill.audit] allow` in the pyproject.toml of `root`, if it has one.
Strings allowed_codes(const fs::path& root);
// The project that an artifact lies in, or empty: the nearest folder above it with a manifest.
fs::path project_around(const fs::path& artifact);

}  // namespace km

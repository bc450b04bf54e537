#pragma once

#include "base/files.hpp"

namespace km {

// Imports each variant in `folder` that an installed Python fits, GPU or not, and says how many
// that was. Installs nothing. Throws an Error for one that fails.
void check_that_variants_load(const fs::path& project, const fs::path& folder);

}  // namespace km

// Source distributions, and `[tool.kernmill.sdist]`.
#pragma once

#include "base/archive.hpp"
#include "project/release.hpp"

namespace km {

// What the compiled part of a project asks of its sdist.
struct BuildInputs {
  Strings paths;  // files and include folders, relative to the root
  bool needs_framework = false;
};

// The members, by their path under the archive's top folder. Nothing under `out` is among them.
// Throws InputError if the sdist could not be built from.
std::vector<TarEntry> sdist_entries(const Distribution& distribution, const Release& release,
                                    const BuildInputs& inputs, const fs::path& out);

// Returns the archive's path.
fs::path write_sdist(const Distribution& distribution, const Release& release,
                     std::vector<TarEntry> entries, const fs::path& out);

}  // namespace km

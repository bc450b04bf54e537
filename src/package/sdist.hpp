// Source distributions, and `[tool.kernmill.sdist]`.
#pragma once

#include "base/archive.hpp"
#include "project/release.hpp"
#include "project/sources.hpp"

namespace km {

struct SdistContents {
  std::vector<TarEntry> entries;  // by their path under the archive's top folder
  SourceFiles files;              // those of them that are not generated
};

// Nothing under `out` is among them. Throws InputError if the sdist could not be built from.
SdistContents sdist_contents(const Project& project, const Distribution& distribution,
                             const Release& release, const fs::path& out);

// Returns the archive's path.
fs::path write_sdist(const Distribution& distribution, const Release& release,
                     std::vector<TarEntry> entries, const fs::path& out);

}  // namespace km

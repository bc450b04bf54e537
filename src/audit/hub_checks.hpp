#pragma once

#include "audit/artifact.hpp"

namespace km {

// Takes a variant's claims from its name and metadata.json, and checks its layout, its digests and
// its Python code. `files` are all of its files.
void read_variant(Artifact& variant, const Strings& files, FileDigests* digests);

}  // namespace km

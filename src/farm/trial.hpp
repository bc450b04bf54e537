#pragma once

#include "engine/farm.hpp"

namespace km::farm {

// Has a worker copy a file in `dir`, by the way that every step takes. Throws an Error if none
// does.
void try_farm(Farm& farm, const BlobStore& blobs, const fs::path& dir);

}  // namespace km::farm

#pragma once

#include "loader/hub_cache.hpp"

namespace km::loader {

// Returns once the cache has a sound blob for each file. Processes that want the same files divide
// them, under huggingface_hub's own locks, and go on with what a killed one left.
void download_blobs(const Request& request, HubReader& client, const HubCache& cache,
                    const std::string& commit, const std::vector<HubEntry>& files);

}  // namespace km::loader

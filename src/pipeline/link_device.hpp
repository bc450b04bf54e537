// Relocatable device code is linked by nvcc into an object of its own.
#pragma once

#include "base/hash.hpp"
#include "pipeline/link_libraries.hpp"

namespace km {

struct DeviceLink {
  Input object;
  Strings archives;  // that the host's link needs for it, as a step sees them
};

// Nothing if no unit is relocatable. `objects` has one for each of the binary's units.
std::optional<DeviceLink> add_device_link(Graph& graph, const Goal& goal,
                                          const std::vector<Input>& objects,
                                          const LinkLibraries& libraries, FileDigests& digests);

}  // namespace km

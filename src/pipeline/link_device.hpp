// Relocatable device code is linked by nvcc into an object of its own.
#pragma once

#include "base/hash.hpp"
#include "pipeline/link_libraries.hpp"

namespace km {

struct DeviceLink {
  Input object;
  Strings archives;  // that the host's link needs for it, as a step sees them
};

struct UnitObject {
  const Unit* unit = nullptr;
  Input object;
};

// Nothing if no unit is relocatable.
std::optional<DeviceLink> add_device_link(Graph& graph, const Goal& goal,
                                          const std::vector<UnitObject>& objects,
                                          const LinkLibraries& libraries, FileDigests& digests);

}  // namespace km

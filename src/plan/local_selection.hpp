// What --local builds.
#pragma once

#include "plan/matrix.hpp"

namespace km {

// Narrows `selection` to the one cell that the active Python would load on GPUs of `gpus`.
// Throws InputError if kernmill cannot build that.
Selection select_local(const Project& project, const Table& table, Selection selection,
                       const HostFacts& active, const Archs& gpus);

}  // namespace km

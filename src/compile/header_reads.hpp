// Learns from GCC which headers a step read, and where else it may have looked.
#pragma once

#include "engine/step.hpp"

namespace km {

// Makes a GCC step that preprocesses report its reads.
void track_headers(Step& step);
// For a GCC step that only compiles: its assembler can still read files.
void track_assembler(Step& step);

}  // namespace km

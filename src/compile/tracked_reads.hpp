#pragma once

#include "engine/step.hpp"

namespace km {

// For a step that runs GCC on source text. Its result is reused only while each file that it read
// is unchanged, and none that it looked for has appeared. If that cannot be seen, it is not reused.
void track_reads(Step& step);

}  // namespace km

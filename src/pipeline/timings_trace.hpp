#pragma once

#include "engine/timeline.hpp"

namespace km {

// Chrome's trace-event JSON, which Perfetto opens: a thread for each lane, one for the time
// before and after the steps, and a memory counter. `seconds` is when the command ended.
std::string timings_trace(const Timeline& timeline, double seconds);

}  // namespace km

// What flags such as nvcc's --keep and gcc's -save-temps leave in a step's folder, which is
// removed.
#pragma once

#include "engine/step.hpp"

namespace km {

// Makes an uncached step copy those files into `folder`, also if it fails. They replace those of an
// earlier run.
void keep_files(Step& step, const fs::path& folder);

}  // namespace km

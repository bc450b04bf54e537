// Steps see sources under the names of mounts, which no debugger or profiler could open. Debug and
// line information get other names. With `Compile::real_paths` those are the real ones. Otherwise
// the project's files are named from its folder, so that a release is the same wherever it is
// built.
#pragma once

#include "compile/compile.hpp"

namespace km {

// GCC's flags that show each mount as its folder. `kind` is "macro" or "debug".
Strings path_map_flags(std::string_view kind, const PathMap& paths);
// For gcc; none unless the command asks for debug information.
Strings debug_path_flags(const Compile& compile);
// Adds a step if `ptx` names its sources, so that cicc's result still suits every checkout.
Output with_shown_paths(Graph& graph, const Compile& compile, Output ptx);
// An nvcc that runs whole records the paths that it is given, and cannot be made to shorten them.
void give_real_paths(Step& nvcc, const Compile& compile);

}  // namespace km

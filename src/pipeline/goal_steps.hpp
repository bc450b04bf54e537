// Where a planned binary meets the engine: the steps and compiles that belong to it.
#pragma once

#include "compile/compile.hpp"
#include "plan/commands.hpp"
#include "plan/sharing.hpp"

namespace km {

// A step that sees the project and every toolchain.
Step new_step(const Goal& goal, std::string kind, std::string unit);
// What a preprocessor needs besides the mounts.
std::vector<Input> generated_headers(const Goal& goal);
// A unit that seems to include no header of the framework is not cut: there is little to gain.
Compile compile_of(const Goal& goal, const Unit& unit, const FrameworkForecast& includes_framework,
                   CompileNotes& notes);

}  // namespace km

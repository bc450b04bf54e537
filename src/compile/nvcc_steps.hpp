// Steps for a CUDA command: one for each tool that nvcc would run, so that archs compile in
// parallel and each tool's result is cached by itself. If nvcc's plan is not understood, nvcc runs
// whole.
#pragma once

#include "compile/compile.hpp"

namespace km {

// A step whose log is nvcc's plan for the command.
Step nvcc_plan_step(const Compile& compile);

// `plan` is what that step gave, if it was asked. Returns the object.
Output add_nvcc_steps(Graph& graph, const Compile& compile, const Outcome& plan);

}  // namespace km

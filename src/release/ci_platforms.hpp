// Which jobs a workflow runs on Windows and macOS.
#pragma once

#include "pipeline/workspace.hpp"
#include "publish/workflow.hpp"

namespace km {

// With no name in `asked`, those that `platforms` of pyproject.toml lists, and macOS for a Metal
// kernel. Throws InputError if one that is asked for would build nothing.
PlatformCells platform_cells(const PlannedProject& planned, const Strings& asked);

Strings windows_cuda_packages(const Table& table);

}  // namespace km

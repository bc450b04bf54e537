// What only the link map shows. The audit checks the rest.
#pragma once

#include "compile/commands.hpp"
#include "formats/tool_output.hpp"

namespace km {

// Throws if the library took a member of libstdc++.a that has state: a private copy would
// disagree with the one that the rest of the process uses.
void check_archive_members(const std::vector<ArchiveUse>& uses);

// For a pinned toolchain. The second output of `link` is its map.
StepId add_link_check(Graph& graph, const Target& target, StepId link);

}  // namespace km

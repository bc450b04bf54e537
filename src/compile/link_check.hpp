// Finds, at link time, what would otherwise fail when a user imports the kernel.
#pragma once

#include <unordered_set>

#include "base/hash.hpp"
#include "compile/commands.hpp"
#include "formats/elf.hpp"
#include "formats/tool_output.hpp"

namespace km {

struct ImportRules {
  std::string framework;                    // its name and version, for messages
  std::unordered_set<std::string> offered;  // by the framework's libraries
  bool stable_abi = false;
  bool manylinux = false;
};

// Throws an Error that lists every import which cannot resolve. Returns a warning about those
// that may.
std::string check_imports(const std::vector<ElfSymbol>& imports, const ImportRules& rules);

// Throws if the library took a member of libstdc++.a that has state: a private copy would
// disagree with the one that the rest of the process uses.
void check_archive_members(const std::vector<ArchiveUse>& uses);

// `link` has the library and its link map as outputs.
StepId add_link_check(Graph& graph, const Target& target, StepId link, FileDigests& digests);

}  // namespace km

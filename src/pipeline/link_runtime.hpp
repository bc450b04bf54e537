// Holds a link to the C++ runtime of manylinux_2_28: stubs offer only that runtime's symbols, and
// the link map shows what came from the newer static library instead.
#pragma once

#include "compilers/tool_output.hpp"
#include "objects/elf.hpp"
#include "pipeline/goal_steps.hpp"

namespace km {

// For `--exclude-libs`: the static runtimes, whose symbols a library keeps to itself.
constexpr const char* kPrivateArchives =
    "libstdc++.a:libstdc++_nonshared.a:libgcc.a:libgcc_eh.a:libcudart_static.a:libcudadevrt.a";

struct StubSource {
  std::string assembly;
  std::string version_script;  // empty if no symbol has a version
};

// Offers each name once, at its newest version that manylinux_2_28 has. A name with none is left
// out, so that the linker looks for it in the static library instead.
StubSource stub_source(const std::vector<ElfSymbol>& exports);

// Throws if the library took a member of libstdc++.a that has state: a private copy would
// disagree with the one that the rest of the process uses.
void check_archive_members(const std::vector<ArchiveUse>& uses);

// For a pinned toolchain. The second output of `link` is its map.
StepId add_link_check(Graph& graph, const Goal& goal, StepId link);

}  // namespace km

// Shared libraries that exist only to be linked against.
#pragma once

#include "objects/elf.hpp"

namespace km {

struct StubSource {
  std::string assembly;
  std::string version_script;  // empty if no symbol has a version
};

// Offers each name once, at its newest version that manylinux_2_28 has. A name with none is left
// out, so that the linker looks for it in the static library instead.
StubSource stub_source(const std::vector<ElfSymbol>& exports);

}  // namespace km

// A host object as a graph of the pieces that a compiler may put in any order.
//
// With -ffunction-sections and -fdata-sections a section is one piece. The rest is cut up: pools
// of unnamed data at each place that is referred to, and .eh_frame into the frame of each function.
// Strings and constants in mergeable sections become the content of the references to them.
#pragma once

#include "objects/elf_file.hpp"

namespace km {

struct HostReference {
  uint64_t offset = 0;
  uint32_t type = 0;
  int64_t addend = 0;
  // It points to any of: a piece; a symbol that the linker resolves; a literal.
  std::optional<size_t> atom;
  std::string symbol;
  std::optional<std::string> literal;
};

struct HostAtom {
  std::string_view section;
  std::string traits;  // of its section
  std::string_view bytes;
  bool code = false;
  std::vector<ElfFile::Symbol> symbols;
  std::vector<HostReference> references;
};

// All that is loaded at run time, less the bytes of the fatbin and of the module id.
std::vector<HostAtom> host_atoms(const ElfFile& object);

}  // namespace km

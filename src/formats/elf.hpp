// The dynamic view of a 64-bit little-endian ELF shared library.
#pragma once

#include "base/files.hpp"

namespace km {

struct ElfSymbol {
  std::string name;
  std::string version;  // such as GLIBCXX_3.4.21, or empty
  bool weak = false;
  bool hidden_version = false;  // not the default version of this name
  unsigned type = 0;            // STT_*
  uint64_t size = 0;
};

struct ElfLibrary {
  std::vector<ElfSymbol> imports;
  std::vector<ElfSymbol> exports;
};

// Throws an Error that names `name` if the bytes are anything else, or damaged.
ElfLibrary parse_elf(std::string_view bytes, const std::string& name);
ElfLibrary read_elf(const fs::path& path);

// The C++ spelling, or `symbol` itself.
std::string demangle(const std::string& symbol);

// Whether manylinux_2_28 offers a symbol version. Families that it does not limit pass.
bool within_manylinux_2_28(std::string_view version);

}  // namespace km

// A host object as parts: one for each function and variable, and for each table that the loader
// reads, such as .init_array.
//
// A part spells out its bytes and what each relocation points to. A target with a dependable name
// is given by that. One that has none, or whose name the compiler made by counting (`f.isra.0`,
// `CSWTCH.12`, a lambda), is spelled out in turn, and so are the part's frame and exception table.
#pragma once

#include "objects/elf_file.hpp"
#include "verify/code_parts.hpp"

namespace km {

struct HostCode {
  CodeParts parts;
  // The device variables that host code refers to, other than to register them.
  std::set<std::string> device_variables;
  size_t functions = 0;
};

HostCode read_host_code(const ElfFile& object);

}  // namespace km

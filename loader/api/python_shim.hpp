// Loads a Python extension into a process that has no Python.
//
// A Torch kernel imports PyModule_Create2 and perhaps more, for an entry point that only Python
// calls. Lazy binding does not excuse data symbols or a library linked with `-z now`, and global
// stand-ins would shadow a Python that comes later. So we write a small library that defines the
// missing names and needs the kernel, and open that: the kernel sees the names, and nothing else
// does.
#pragma once

#include "objects/elf.hpp"

namespace km::loader {

// As dlopen with RTLD_NOW | RTLD_LOCAL. Calls must not overlap.
void* open_without_python(const std::string& path, const ElfLibrary& elf);

}  // namespace km::loader

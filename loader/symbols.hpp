// Functions of libraries that we use and do not link to.
#pragma once

#include <dlfcn.h>

#include "formats/version.hpp"

namespace km::loader {

// Null if there is no such library or symbol.
template <class Signature>
Signature* symbol_in(void* library, const char* name) {
  return library == nullptr ? nullptr : reinterpret_cast<Signature*>(dlsym(library, name));
}

// Null unless the process has it already. It then stays for good.
inline void* loaded_library(const std::string& name) {
  return dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD);
}

}  // namespace km::loader

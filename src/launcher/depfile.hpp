#pragma once

#include "compilers/command.hpp"

namespace km {

// The rules that the compiler would write. The first of `files` is the source.
std::string depfile_text(const Depfile& depfile, const Strings& files, bool as_nvcc);

}  // namespace km

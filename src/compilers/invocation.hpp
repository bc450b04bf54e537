#pragma once

#include "compilers/flags.hpp"

namespace km {

enum class Language { c, cxx, cuda };

// One command that compiles one source, whether a manifest or another build system asks for it.
// Its paths are those of a PathMap.
struct Invocation {
  Language language = Language::cxx;
  // The compiler, with the arguments that choose its tools, such as nvcc's -ccbin.
  Strings driver;
  Flags flags;
  std::string source;

  // The driver and the flags, followed by `mode`.
  Strings with(const Strings& mode) const {
    Strings argv = driver;
    append(argv, words_of(flags));
    append(argv, mode);
    return argv;
  }
};

}  // namespace km

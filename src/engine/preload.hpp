// What the library in src/preload does inside a step's programs.
//
// It notes the files that they really open. A macro can name a header, and the assembler has
// includes of its own, so no reading of the source could tell.
#pragma once

#include "base/process.hpp"

namespace km {

// Paths are as the programs gave them, sorted. Files that the step itself wrote are left out.
struct Trace {
  Strings read;
  Strings missing;
  bool used_file_time = false;
};

// Compilers chase pointers through large heaps, so this saves them time. It changes no output.
void use_huge_pages(Environment& env);

// Has the programs that run in `dir` with `env` leave a trace there.
void start_trace(Environment& env, const fs::path& dir);
// Empty for programs that are linked statically, so callers must look for a file that they expect.
Trace read_trace(const fs::path& dir);

}  // namespace km

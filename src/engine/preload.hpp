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
  bool listed_folder = false;
  // Only with kNeedsVariable.
  Strings folders;
  Strings programs;
  Strings libraries;
  Strings loaders;
};

// Other processes can open it for as long as `fd` is open here.
std::string shared_path(const Fd& fd);
// For LD_PRELOAD, of one of the libraries that are embedded.
std::string loadable_path(const char* name);

// Compilers chase pointers through large heaps, so this saves them time. It changes no output.
void use_huge_pages(Environment& env);

// Collects the trace of the programs that run with `env`.
class Tracer {
 public:
  explicit Tracer(Environment& env);
  // Empty for programs that are linked statically, so callers must look for a file that they
  // expect.
  Trace read() const;

 private:
  Fd notes_;
};

}  // namespace km

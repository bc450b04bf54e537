// Whether a variant fits a system, from the cheapest evidence to the dearest: its name, its
// metadata, its library. Each check throws a Misfit.
#pragma once

#include "loader/source.hpp"
#include "loader/system.hpp"
#include "objects/elf.hpp"

namespace km::loader {

// A shared library in a kernel.
struct Library {
  std::string file;  // in the kernel's folder
  ElfLibrary elf;    // without its exports
  bool torch = false;
  bool tvm_ffi = false;
  bool tvm_module = false;  // only TVM-FFI's own loader can set it up
};

// The best first, whether or not it fits.
void sort_candidates(std::vector<Candidate>& candidates, const System& system);

void check_name(const Candidate& candidate, const System& system);
void require_fit(const Claims& claims, const System& system);

Library describe_library(std::string_view bytes, const std::string& file);
void check_library(const Library& library, const System& system);
void check_device_code(std::string_view bytes, const std::string& file, const System& system);

}  // namespace km::loader

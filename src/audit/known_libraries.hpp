// The libraries of data/libraries.toml: the driver's, the frameworks' and the toolkit's.
#pragma once

#include "base/text.hpp"

namespace km {

enum class Provider { driver, torch, tvm_ffi, cuda };

struct KnownLibrary {
  std::string name;  // as a linker takes it
  std::string stem;  // in lower case
  Provider provider = Provider::cuda;
  Strings prefixes;  // of its symbols
  std::string package;
  bool for_cuda = false;    // no CPU-only system has it
  bool has_major = false;   // its file name holds CUDA's major version
  bool with_torch = false;  // NVIDIA's, and `import torch` loads it
  bool shareable = false;   // a second copy in a process does no harm
};

// "cudart" for libcudart.so.13, libcudart-0a1b2c3d.so.13 and cudart64_13.dll. In lower case.
std::string library_stem(std::string_view file_name);
// By file name, or null.
const KnownLibrary* known_library(std::string_view file_name);
// The one whose prefix fits a C symbol best, or null.
const KnownLibrary* library_of_symbol(std::string_view symbol);
// 13 for libcudart.so.13; nothing for a library whose name does not tell.
std::optional<int> cuda_major_of(std::string_view file_name);

// False if that CUDA's library has another name.
bool suits_cuda(const std::string& file_name, int major);

bool is_python_library(std::string_view file_name);
bool is_windows_library(std::string_view file_name);

}  // namespace km

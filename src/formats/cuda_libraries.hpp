// NVIDIA's shared libraries, by their names for a linker ("cublas") or their SONAMEs.
#pragma once

#include <map>

#include "formats/version.hpp"

namespace km {

// An entry of data/libraries.toml that a target can name.
struct CudaLibrary {
  std::string name;
  std::string part;  // of the `nvidia` package; empty for the driver's
  std::string package;
  bool in_toolkit = true;  // from CUDA 13 on, those share one folder
  bool with_torch = false;
  bool has_major = false;
  std::string number;                  // of its SONAME, if no CUDA changes it
  std::map<int, std::string> numbers;  // else by CUDA's major version
  Strings headers;
  std::map<Version, std::string> releases;

  bool of_driver() const { return part.empty(); }
  // Empty for a CUDA that the table lacks.
  std::string soname(int cuda_major) const;
  // Whether that CUDA may have a library of this SONAME.
  bool suits(const std::string& file, int cuda_major) const;
  // The CUDAs that have it, oldest first. Empty if the name does not tell.
  std::vector<int> majors_with(const std::string& file) const;
  // Whether no wheel of NVIDIA's has it or is likely to.
  bool is_false_soname(const std::string& file) const;
  // "nvidia-cufft-cu12" or "nvidia-cufft".
  std::string wheel(int cuda_major) const;
  // That wheel, with a version where its name alone stands for any CUDA.
  std::string requirement(int cuda_major) const;
  // Where the wheel installs it, from site-packages. Empty for the driver's.
  std::string folder(int cuda_major) const;
};

const std::vector<CudaLibrary>& cuda_libraries();
// These give null for any other.
const CudaLibrary* cuda_library(std::string_view name);
const CudaLibrary* cuda_library_of_header(std::string_view header);

bool is_cuda_library(const std::string& name);
// Or with the driver, and not in a package of its own as NCCL does.
bool comes_with_toolkit(const std::string& name);
// Empty for any other library.
std::string cuda_library_folder(const std::string& name, int cuda_major);

}  // namespace km

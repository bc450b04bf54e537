// How the frameworks and the CUDA toolkit are installed.
#pragma once

#include "toolchain/store.hpp"

namespace km {

// In a pinned Torch: the files of its package that other projects' build scripts read.
constexpr const char* kTorchScripts = "scripts";
// Among those. It holds the ending of the ABI tag that its pybind11 has, if that is like
// "_cxxabi1016".
constexpr const char* kPybindAbiFile = "pybind11-abi.txt";

// Also keeps `version.py`, which names the CUDA version of that build. `cpu` may be a Windows
// platform tag, such as "win_amd64".
Recipe torch_recipe(const Version& version, const std::string& cpu);
Recipe tvm_ffi_recipe(const Version& version, const std::string& cpu);

// Only its headers.
Recipe python_recipe(const PythonVersion& python);
// One that runs, and has setuptools use the `gcc` and `g++` on PATH.
Recipe interpreter_recipe(const PythonVersion& python);

// Of `packages` as the version table lists them. It lacks `wanted`.
Recipe toolkit_recipe(const std::string& name, const Version& version, const Strings& packages);
// Of the archives that NVIDIA publishes under `address`, laid out as the packages are.
Recipe archived_toolkit_recipe(const Version& version, const std::string& address,
                               const Strings& archives);
// The runtime and the link stubs of a CUDA toolkit's libraries, without its compiler: all that an
// audit needs of it.
Recipe cuda_exports_recipe(const Version& version);

// This machine's folder in a toolkit's `targets`.
std::string cuda_target_name();
// In that folder, or in a pinned toolkit's.
fs::path cuda_libraries_in(const fs::path& toolchain);

}  // namespace km

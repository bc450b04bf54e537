// This machine as a kernel would find it, in the active python3.
#pragma once

#include "audit/runtime.hpp"
#include "compat/machine.hpp"

namespace km {

struct Gpu {
  std::string name;
  Arch arch;
};

// A forward-compatible library counts as a newer `driver`. Its frameworks are in `runtime`.
struct Installation : Machine {
  uint64_t page_size = 0;

  fs::path executable;                    // of Python; empty if there is none that runs
  std::optional<Version> python_release;  // with its patch
  fs::path site_packages;
  fs::path torch_dir;
  std::string other_gpu;         // that its Torch is built for, if not CUDA: "ROCm 7.1"
  Runtime runtime;               // its frameworks
  Strings broken;                // why one that is installed does not import
  std::vector<fs::path> loaded;  // once they are imported

  std::optional<Version> driver_release;
  std::vector<Gpu> devices;

  // The file that the loader would take for a needed name: one that is loaded, else one in
  // `folders`, on LD_LIBRARY_PATH or on the system's path. Empty if there is none.
  fs::path locate(const std::string& name, const std::vector<fs::path>& folders = {}) const;

  std::map<std::string, fs::path> system_cache;  // of ldconfig
};

Installation probe_installation();

// The highest version of a family that a library defines, such as "GLIBCXX_3.4.30"; or empty.
std::string newest_version(const Strings& definitions, std::string_view family);

}  // namespace km

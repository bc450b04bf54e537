// The values of the flags that several commands share, as typed.
#pragma once

#include "base/text.hpp"

namespace km {

struct MatrixOptions {
  Strings dirs;
  Strings torch;
  Strings cuda;
  Strings backends;
  Strings cpus;
  Strings python;
  Strings cxx_abis;
  Strings archs;
  Strings variants;
  Strings targets;
  std::string python_tags;
  bool ambient_archs = true;  // TORCH_CUDA_ARCH_LIST stands in for `archs`
  bool one_wheel = false;     // so none with only Python comes unasked
  bool debug = false;
  bool strict = false;
  bool local = false;
  std::string toolchain = "pinned";
  bool locked = false;
  bool offline = false;
  bool json = false;
};

struct SharedCacheOptions {
  std::string location;
  bool read_only = false;
};

struct SlurmOptions {
  unsigned shards = 0;
  unsigned cpus = 0;
  std::string memory;
  Strings options;
};

struct BuildOptions {
  std::string out;
  std::string report;
  std::string timings;
  unsigned jobs = 0;
  std::string memory;
  bool keep_going = false;
  bool plain = false;
  Strings no_shortcuts;
  bool explain = false;
  bool verbose = false;
  std::string verify;  // "all", "lead" or empty
  bool editable = false;
  bool print_paths = true;  // off where `out` is not their last place
  SharedCacheOptions shared_cache;
  std::string shard;
  std::string deadline;
  std::string executor = "local";
  SlurmOptions slurm;
};

struct CellOptions {
  MatrixOptions matrix;
  BuildOptions build;
};

// The arguments that give another kernmill the same cells and steps.
Strings cell_arguments(const CellOptions& options);

}  // namespace km

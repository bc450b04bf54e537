// The flags that several commands share, as typed.
#pragma once

#include "cli/grammar.hpp"

namespace km::cli {

struct MatrixOptions {
  Strings dirs;
  Strings torch;
  Strings cuda;
  Strings backends;
  Strings cpus;
  Strings python;
  Strings archs;
  Strings variants;
  Strings targets;
  std::string python_tags;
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
  std::string verify;  // "all", "lead" or empty
  bool editable = false;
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

// For every command that has cells. One that compiles nothing still accepts `-j`, `-k` and
// `--plain`, so that one set of flags serves every command.
void add_matrix_flags(Subcommand command, CellOptions& options, bool compiles = false);
// The rest of BuildOptions, but for `--out`.
void add_build_flags(Subcommand command, BuildOptions& options);
void add_shared_cache_flags(Subcommand command, SharedCacheOptions& options);

// The arguments that give another kernmill the same cells and steps.
Strings cell_arguments(const CellOptions& options);

}  // namespace km::cli

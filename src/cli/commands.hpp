// Each command's options, as typed, and its entry point, which returns the exit status.
#pragma once

#include "formats/document.hpp"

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
  bool local = false;
  std::string toolchain = "pinned";
  bool locked = false;
  bool offline = false;
  bool json = false;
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
};

struct InitOptions {
  std::string dir;
  std::string name;
  std::string framework = "torch";
  std::string license = "Apache-2.0";
  Strings backends;
};

int init(const InitOptions& options, bool json);
int plan(const MatrixOptions& options);
int build(const MatrixOptions& matrix, const BuildOptions& options);
int lock(const MatrixOptions& options, bool update, bool prune);
int toolchain_install(const MatrixOptions& options);
int toolchain_list(bool json);
int toolchain_remove(const Strings& names, bool all, bool json);
// Trims to `limit` first, if given.
int cache(std::optional<uint64_t> limit, bool json);

// The whole program.
int run(int argc, char** argv);

}  // namespace km::cli

// Runs a project's own PEP 517 backend for one cell, in a work folder.
#pragma once

#include "dropin/cell_python.hpp"
#include "dropin/orders.hpp"
#include "dropin/sources.hpp"
#include "dropin/survey.hpp"
#include "launcher/journal.hpp"

namespace km {

struct BackendOptions {
  Strings settings;      // "key=value"
  Strings requirements;  // besides the project's
  unsigned jobs = 1;
  bool archs_named = false;
  bool plain = false;
  bool verbose = false;
  bool offline = false;
};

struct BackendResult {
  fs::path wheel;  // in the work folder
  Ledger ledger;
  std::vector<Launch> launches;
  Strings failed_extensions;  // though the backend went on
};

// Starts again with the real Torch if the stand-in is not enough. Throws an Error with the end of
// the backend's output if it fails.
BackendResult run_backend(const Snapshot& sources, const Survey& survey, const Cell& cell,
                          const Toolchain& toolchain, const WorkFolder& work,
                          const BackendOptions& options);

}  // namespace km

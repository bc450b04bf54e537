// Turns a backend's wheel into one that can be published: labelled, tagged, recorded and audited.
#pragma once

#include "dropin/backend_run.hpp"
#include "dropin/build_checks.hpp"
#include "pipeline/wheel_plan.hpp"

namespace km {

struct RepackOptions {
  std::string platform;  // without its CPU
  bool platform_named = false;
  std::string sources;  // their digest
  Expected expected;
  Strings allow;
  unsigned threads = 1;
};

struct Repacked {
  fs::path file;
  Value facts;     // as `wheel --json` lists a wheel, but for its path
  Value findings;  // of the audit
  size_t errors = 0;
  Limits limits;             // as its metadata has them
  std::string claimed_name;  // with the backend's own Python tags
  std::string contents;      // a digest of what the backend packed
};

// Writes it into `dir`, and shows the audit's findings.
Repacked repack(const BackendResult& built, const Cell& cell, const Toolchain& toolchain,
                const fs::path& dir, const RepackOptions& options);

}  // namespace km

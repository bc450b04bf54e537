// What `build` and `wheel` share: from the flags to linked binaries, and the closing report.
#pragma once

#include "package/hub_layout.hpp"
#include "pipeline/build_report.hpp"
#include "pipeline/machines.hpp"
#include "pipeline/timings.hpp"

namespace km {

struct BuiltBinary {
  const Goal* goal = nullptr;
  PackagedFile file;
};

struct BuiltCell {
  const Goal* goal = nullptr;  // its first
  const Identity* identity = nullptr;
  std::vector<BuiltBinary> binaries;
  bool ready = false;     // it is built, and is to be put in place
  FileSet variant_files;  // of a prebuilt build.toml: its library, _ops.py and metadata.json

  const Cell& cell() const { return goal->cell; }
};

struct Delivery {
  std::vector<BuiltVariant> variants;  // one for each cell
  Value report = Value::table();       // further keys
};

// Packages the cells that are ready. If a binary turns out damaged in the cache, its `write`
// throws, and this is called anew once it is remade.
using Deliver = std::function<Delivery(const std::vector<BuiltCell>&, FileDigests&)>;

class BuildRun {
 public:
  // Checks the flags and plans the cells. Fetches nothing.
  BuildRun(CellOptions options, Product product);

  const std::list<PlannedProject>& projects() const { return projects_; }
  unsigned jobs() const { return limits_.jobs; }
  // Returns the exit status. `noun` is what `deliver` makes. A shard delivers nothing.
  int run(const char* noun, const Deliver& deliver);

 private:
  Timings::Start start_ = std::chrono::steady_clock::now();
  CellOptions options_;
  Product product_;
  Machines machines_;
  uint64_t cache_limit_;
  std::list<PlannedProject> projects_;
  RunOptions limits_;
};

// The files of a build.toml's variant. Its library is the first of the cell's binaries.
FileSet hub_files(const BuiltCell& built, Lineage lineage, FileDigests& digests,
                  bool for_wheel = false);

}  // namespace km

// What a release consists of. Before a build its files have only names.
#pragma once

#include "audit/finding.hpp"
#include "base/locks.hpp"
#include "package/build_record.hpp"
#include "project/release.hpp"
#include "pypack/wheel_name.hpp"

namespace km {

// A wheel or an sdist.
struct DistFile {
  std::string name;
  std::string project;             // canonical
  std::string release;             // its version, without a cell's label
  std::optional<WheelName> wheel;  // else it is an sdist
  std::string variant;             // empty if it serves them all

  fs::path path;
  uint64_t size = 0;
  std::string sha256;
  std::string metadata;  // a wheel's METADATA
  std::optional<BuildRecord> record;
  bool editable = false;
  Value audit;
  Findings pypi_findings;

  // Nothing unless `path` is named like a wheel or an sdist. Does not open it.
  static std::optional<DistFile> named(const fs::path& path);
  // Fills in what the file holds. `folder` is where the search for it began.
  void read(const fs::path& folder);
  std::string stem() const;
};

using DistFiles = std::vector<const DistFile*>;

// A folder of the Hub layout.
struct HubVariant {
  std::string name;
  fs::path dir;
  Value metadata;
  Value audit;

  std::string commit() const;
};

struct Shipment {
  std::string name;  // empty if the files are of several releases
  Release release;
  std::string source_repository;  // on GitHub, if that is known
  // By repository, the commits of those that hold the source's as a submodule.
  std::map<std::string, std::string> outer_commits;
  // Wheels of one name exist for several variants, though perhaps not among these files.
  bool names_collide = false;
  std::vector<DistFile> files;

  std::string hub_branch;  // the version's
  std::vector<HubVariant> variants;
  fs::path card;
  std::shared_ptr<ScratchDir> scratch;  // holds the card, if it was rendered for this release
  fs::path benchmarks;                  // empty if the project has none
  Strings benchmark_files;              // those in it that ship
};

// In `folder` and two levels below it, by path; unread.
std::vector<DistFile> find_dist_files(const fs::path& folder);
// Those of `result` or `build`, else of `path` itself. If both have some, of the one that has a
// variant of the present sources, else of the newer.
std::vector<HubVariant> find_hub_variants(
    const fs::path& path, const std::function<bool(const HubVariant&)>& is_current = {});

// "cu128" of "torch211-cu128".
std::string backend_of_variant(const std::string& variant);
// The variants of the wheels, sorted.
Strings variants_of(const DistFiles& files);
// The wheels of the variants that are named, in full or by their backend, or of all if none is; and
// the sdists if they are wanted. Throws InputError about `setting` if that leaves nothing.
DistFiles choose_files(const Shipment& shipment, const Strings& variants, bool sdist,
                       const std::string& setting);
// By the place that `place_of` gives each variant; a file without one goes to every place. Throws
// InputError, with `hint`, if two files would have one name.
std::map<std::string, DistFiles> group_files(
    const DistFiles& files, const std::function<std::string(const std::string&)>& place_of,
    const std::string& hint);

}  // namespace km

// The sdist of a release. It has no record, so it is held to the sources file by file.
#pragma once

#include "package/sdist.hpp"
#include "pipeline/freshness.hpp"
#include "publish/shipment.hpp"

namespace km {

class ReleaseSdist {
 public:
  // `out` is where the wheels are, and `index` the static index's folder, if any.
  ReleaseSdist(Freshness& project, Release release, fs::path out, fs::path index);

  // Throws InputError if none can be made.
  SdistContents contents() const;
  // `wheels` say what their hooks have written into the project. Both throw for an untracked file.
  fs::path write(const fs::path& dir, const std::vector<DistFile>& wheels) const;
  void require_fresh(const fs::path& archive, const std::vector<DistFile>& wheels) const;

  // Otherwise each run would take what the last one published for the project's.
  bool lies_in_index(const fs::path& path) const;

 private:
  Freshness& project_;
  Release release_;
  fs::path out_;
  fs::path index_;
};

// For a release that no project accounts for. Throws if a wheel is of other sources than the sdist.
void require_built_from(const fs::path& sdist, const std::vector<DistFile>& wheels);

}  // namespace km

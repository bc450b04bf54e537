// A backend's wheel, unpacked so that its binaries can find their libraries on users' machines.
#pragma once

#include "audit/artifact.hpp"
#include "plan/cell.hpp"

namespace km {

class StagedWheel {
 public:
  // Unpacks it into the new folder `dir`.
  StagedWheel(const fs::path& wheel, fs::path dir);

  const fs::path& dir() const { return dir_; }
  // As the backend made them.
  const std::vector<Binary>& binaries() const { return binaries_; }
  bool uses_torch() const;
  // Those of the toolkit that it needs and does not hold.
  Strings cuda_libraries() const;

  // Only Torch brings OpenMP's runtime, so a wheel without Torch takes the compiler's into
  // `folder`.
  void bundle_openmp(const std::string& compiler, const std::string& folder);
  // Drops the folders of this machine, and adds those of the wheel, Torch and NVIDIA's wheels.
  void set_search_paths(const std::optional<Version>& cuda) const;

 private:
  Strings folders_with(const std::string& library, const std::optional<Version>& cuda) const;

  fs::path dir_;
  std::vector<Binary> binaries_;
  Strings libraries_;  // paths of all native files
};

}  // namespace km

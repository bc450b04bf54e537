// The shipment of a project, whose matrix says what must be there.
#pragma once

#include "base/archive.hpp"
#include "base/locks.hpp"
#include "publish/shipment.hpp"
#include "runs/publish_options.hpp"
#include "runs/wheel_plan.hpp"

namespace km {

class ProjectSource {
 public:
  // Plans the cells. Compiles and fetches nothing.
  ProjectSource(const PublishOptions& options, const PublishSettings& settings);

  const Project& project() const { return planned_.front().project; }
  // Whether the cells decide what is published. If not, it is whatever is built of the release.
  bool selects() const;
  // What a build would give, by name.
  Shipment planned() const;
  // Returns the exit status.
  int build() const;
  // Throws for a cell that is missing or stale.
  Shipment built();

 private:
  Shipment blank() const;
  void report_missing(const Strings& missing, const char* command, const std::string& hint) const;
  void check_commit(const fs::path& path, const std::string& commit) const;
  bool lies_in_index(const fs::path& path) const;
  std::vector<TarEntry> sdist_members() const;
  void add_wheels(Shipment& shipment) const;
  void check_sdist(const fs::path& path, const fs::path& scratch) const;
  void add_sdist(Shipment& shipment);
  void add_variants(Shipment& shipment) const;

  const PublishOptions& options_;
  const PublishSettings& settings_;
  std::list<PlannedProject> planned_;
  const Matrix* hub_matrix_ = nullptr;
  std::optional<ProjectWheels> wheels_;
  Release release_;
  std::optional<ScratchDir> scratch_;
};

}  // namespace km

// The shipment of a project, whose matrix says what must be there.
#pragma once

#include "base/locks.hpp"
#include "pipeline/wheel_plan.hpp"
#include "publish/shipment.hpp"
#include "release/publish_options.hpp"
#include "release/publish_sdist.hpp"

namespace km {

class ProjectSource {
 public:
  // Plans the cells. Compiles and fetches nothing.
  ProjectSource(const PublishOptions& options, const PublishSettings& settings);

  const Project& project() const { return planned_.front().project; }
  // Whether the cells decide what is published. If not, all else that is built of the release
  // goes too.
  bool selects() const;
  // What a build would give, by name.
  Shipment planned() const;
  // Returns the exit status.
  int build() const;
  // Throws for a cell that is missing or stale.
  Shipment built();

 private:
  Shipment blank() const;
  fs::path variants_folder() const;
  std::vector<HubVariant> built_variants() const;
  void report_missing(const Strings& missing, const char* command, const std::string& hint) const;
  void require_other_systems() const;
  std::vector<DistFile> built_wheels(Strings& other_versions) const;
  ReleaseSdist sdist() const;
  void add_wheels(Shipment& shipment) const;
  void add_sdist(Shipment& shipment);
  void add_variants(Shipment& shipment) const;

  const PublishOptions& options_;
  const PublishSettings& settings_;
  MatrixOptions matrix_;
  std::list<PlannedProject> planned_;
  const Matrix* hub_matrix_ = nullptr;
  std::optional<ProjectWheels> wheels_;
  Release release_;
  std::unique_ptr<Freshness> freshness_;
  std::optional<ScratchDir> scratch_;
};

}  // namespace km

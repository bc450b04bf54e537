#pragma once

#include "package/build_record.hpp"
#include "pipeline/build_run.hpp"
#include "pipeline/wheel_plan.hpp"

namespace km {

// The part of a wheel's record that is known before the build.
BuildRecord cell_record(const Cell& cell);

// Names the trees, each with its packages if it is among `installed`.
void record_toolchain(BuildRecord& record, const Toolchain& toolchain,
                      const std::vector<Installed>& installed);

class WheelRecorder {
 public:
  // `made` is what the hook has written into the project.
  WheelEntry entry(const ProjectWheels& project, const WheelPlan& wheel, const BuiltCell& built,
                   const Strings& made, FileDigests& digests);

 private:
  std::map<fs::path, bool> dirty_;  // by project
  std::optional<std::vector<Installed>> installed_;
};

}  // namespace km

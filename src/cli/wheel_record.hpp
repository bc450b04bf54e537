#pragma once

#include "cli/build_run.hpp"
#include "cli/wheel_plan.hpp"
#include "package/build_record.hpp"

namespace km::cli {

// The part of a wheel's record that is known before the build.
BuildRecord cell_record(const Cell& cell);

class WheelRecorder {
 public:
  WheelEntry entry(const ProjectWheels& project, const WheelPlan& wheel, const BuiltCell& built);

 private:
  std::map<fs::path, bool> dirty_;  // by project
  std::optional<std::vector<Installed>> installed_;
};

}  // namespace km::cli

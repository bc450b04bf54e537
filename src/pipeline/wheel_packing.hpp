// From built cells to wheels that have passed every check.
#pragma once

#include "pipeline/build_run.hpp"
#include "pipeline/wheel_plan.hpp"

namespace km {

struct PackingOptions {
  bool editable = false;
  bool keep_going = false;
  unsigned threads = 1;
  bool offline = false;  // for the audit of prebuilt cells
};

// `cells` are those of `projects`, in order. Wheels are put in place only at the end, and unless
// `keep_going` is set, only if all are sound.
Delivery pack_wheels(const std::vector<ProjectWheels>& projects,
                     const std::vector<BuiltCell>& cells, const PackingOptions& options,
                     FileDigests& digests);

}  // namespace km

// What stands behind this machine's cache and cores: a shared cache, a farm, both or neither.
#pragma once

#include "engine/progress.hpp"
#include "farm/farm_runner.hpp"
#include "pipeline/machines.hpp"

namespace km {

class Backing {
 public:
  // Enters them in `options`, which has its jobs and its runner.
  Backing(StepCache& cache, const SharedPlace& place, farm::Contact contact, RunOptions& options);

  // Waits for the shared cache's uploads.
  void finish();
  // Null if there is none.
  const SharedCache* shared() const { return shared_ ? &*shared_ : nullptr; }
  const Farm* farm() const { return farm_.get(); }

 private:
  std::unique_ptr<Farm> farm_;
  std::optional<SharedCache> shared_;  // after the farm, from which its uploads may fetch
};

// For a command whose launchers will use the farm, if one is set. They only warn of a wrong address
// or credential, and this throws an Error.
void check_farm_for_launchers();
// Has the farm run an action. Returns its address, or nothing if none is set.
std::string check_farm();

// `steps` is the total of the build.
Value farm_json(const Farm& farm, const Tally& steps);
std::string farm_summary(size_t remote_steps, size_t steps, const FarmTally& tally);

}  // namespace km

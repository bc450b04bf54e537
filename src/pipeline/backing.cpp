#include "pipeline/backing.hpp"

#include "base/locks.hpp"
#include "engine/remote_place.hpp"
#include "farm/trial.hpp"
#include "pipeline/settings.hpp"

namespace km {

Backing::Backing(StepCache& cache, const SharedPlace& place, farm::Contact contact,
                 RunOptions& options) {
  if (auto settings = farm::read_settings()) {
    farm_ = farm::open_farm(std::move(*settings), contact, cache, *options.runner, options.jobs);
    options.farm = farm_.get();
  }
  if (const auto& [location, read_only] = place; !location.empty())
    options.shared = &shared_.emplace(cache, open_remote(location, read_only), read_only);
}

void Backing::finish() {
  if (shared_) shared_->finish();
}

void check_farm_for_launchers() {
  const auto settings = farm::read_settings();
  if (!settings) return;
  StepCache cache(cache_dir());
  farm::open_farm(*settings, farm::Contact::at_once, cache, local_runner(), 1);
  farm::export_paths(*settings);
}

std::string check_farm() {
  const auto settings = farm::read_settings();
  if (!settings) return {};
  StepCache cache(cache_dir());
  const auto opened = farm::open_farm(*settings, farm::Contact::at_once, cache, local_runner(), 1);
  farm::try_farm(*opened, cache.blobs(), ScratchDir(cache.scratch_parent()).path());
  return opened->where();
}

Value farm_json(const Farm& farm, const Tally& steps) {
  const FarmTally tally = farm.tally();
  return Value::table()
      .set("location", farm.where())
      .set("ran", steps.remote)
      .set("seconds", steps.remote_seconds)
      .set("cached", tally.cached)
      .set("came_back", steps.came_back)
      .set("lost", tally.lost)
      .set("most_in_flight", tally.most_in_flight)
      .set("uploaded", tally.uploaded)
      .set("downloaded", tally.downloaded);
}

std::string farm_summary(size_t remote_steps, size_t steps, const FarmTally& tally) {
  return fmt::format(
      "farm: {} ran there{}, {} here; {}{}", count_of(remote_steps, "step"),
      tally.cached == 0 ? "" : fmt::format(" ({} from its cache)", tally.cached),
      steps - remote_steps, tally.traffic(),
      tally.lost == 0 ? ""
                      : fmt::format("; {} had to be made again", count_of(tally.lost, "output")));
}

}  // namespace km

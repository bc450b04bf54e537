#include "engine/probe.hpp"

#include "base/hash.hpp"

namespace km {
namespace {

// The first reuse costs two probes.
constexpr double kLargestShare = 0.45;

// The step's key, with `stand_in` for the inputs that other steps make.
StepKey key_with(const Step& step, Strings inputs, Strings stand_in) {
  append(stand_in, step.probe->args);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (step.inputs[i].from) inputs[i] = sha256_parts(stand_in);
  }
  return make_key(step, inputs);
}

std::optional<StepResult> newest(const StepCache& cache, const StepKey& key) {
  const Record record = cache.record(key.digest);
  if (record.entries.empty()) return std::nullopt;
  return decode_entry(record.entries[0]).result;
}

// Zero if either was not written.
double seconds_between(const fs::path& earlier, const fs::path& later) {
  std::error_code first_missing;
  std::error_code second_missing;
  const auto start = fs::last_write_time(earlier, first_missing);
  const auto end = fs::last_write_time(later, second_missing);
  return first_missing || second_missing ? 0 : std::chrono::duration<double>(end - start).count();
}

}  // namespace

StepKey kin_key(const Step& step, const Strings& inputs) {
  return key_with(step, inputs, {"kin", step.probe->subject});
}

Prober::Prober(const Job& job, StepCache& cache, Control& control)
    : job_(job), cache_(cache), control_(control), kin_(kin_key(job.step, job.inputs)) {}

// A note holds the run's log and inputs, then its first output. It is emptied once that is probed.
std::optional<StepResult> Prober::reuse() {
  std::optional<StepResult> noted = newest(cache_, kin_);
  if (noted) own_ = probe(job_.inputs);
  if (!noted || !own_) return std::nullopt;
  if (auto result = completed(*own_)) return result;
  if (noted->outputs.size() != job_.inputs.size() + 1) return std::nullopt;
  const StepResult whole{{noted->outputs.back()}, noted->log};
  noted->outputs.pop_back();
  if (const auto probed = probe(noted->outputs)) pair(*probed, whole);
  if (!control_.stop) cache_.store(kin_, {}, {});
  return completed(*own_);
}

bool Prober::note(const StepResult& result, double seconds) {
  if (own_) {
    pair(*own_, result);
    return true;
  }
  const double spared =
      seconds_between(job_.dir / job_.step.probe->mark, job_.dir / job_.step.outputs[0]);
  if (seconds - spared > kLargestShare * seconds) return false;
  StepResult noted{job_.inputs, result.log};
  noted.outputs.push_back(result.outputs[0]);
  cache_.store(kin_, noted, {});
  return true;
}

std::optional<StepResult> Prober::probe(const Strings& inputs) {
  const Step& step = job_.step;
  Action action = action_of(job_, inputs);
  append(action.argv, step.probe->args);
  const fs::path dir = job_.dir / ".probe";
  make_dirs(dir);
  const auto done = job_.runner.run(action, cache_.blobs(), dir, control_);
  std::optional<StepResult> result;
  if (done && done->exit.ok()) {
    result = {{sha256_file(dir / step.outputs[0])}, done->exit.output};
    for (size_t i = 1; i < step.outputs.size(); ++i)
      result->outputs.push_back(cache_.blobs().put(dir / step.outputs[i]));
    if (result->outputs[0].empty() || result->outputs[0] == sha256("")) result.reset();
  }
  fs::remove_all(dir);
  return result;
}

StepKey Prober::key_of(const StepResult& probed) const {
  return key_with(job_.step, job_.inputs, {"witness", probed.outputs[0]});
}

std::optional<StepResult> Prober::completed(StepResult probed) const {
  const auto found = newest(cache_, key_of(probed));
  if (!found || found->outputs.size() != 1 || !cache_.blobs().check(found->outputs[0]))
    return std::nullopt;
  probed.outputs[0] = found->outputs[0];
  return probed;
}

void Prober::pair(const StepResult& probed, const StepResult& whole) const {
  // What only the costly part says, a probe could not say again.
  if (probed.log == whole.log) cache_.store(key_of(probed), {{whole.outputs[0]}}, {});
}

}  // namespace km

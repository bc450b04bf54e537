#include "engine/recorder.hpp"

#include <set>

#include "base/utf8.hpp"
#include "engine/diagnostics.hpp"

namespace km {
namespace {

Fate fate_of(Outcome::State state) {
  using State = Outcome::State;
  return state == State::ran      ? Fate::ran
         : state == State::cached ? Fate::cached
         : state == State::failed ? Fate::failed
                                  : Fate::declined;
}

// A template error can run to megabytes, and its start says the most.
std::string shortened(std::string_view text) {
  constexpr size_t kLimit = 2000;
  text = trim(text);
  if (text.size() <= kLimit) return std::string(text);
  return std::string(cut_utf8(text, kLimit)) + " [...]";
}

}  // namespace

void Recorder::finished(const Step& step, const Outcome& outcome) {
  const Fate fate = fate_of(outcome.state);
  const double time = tick();
  const bool remote = outcome.remote || (fate == Fate::cached && running_.contains({&step, true}));
  if (const Try rival{&step, !remote}; running_.contains(rival)) {
    end(rival, Fate::stopped, remote ? "the farm was quicker" : "this machine was quicker", time);
    outrun_.insert(rival);
  }
  Turn& turn = end({&step, remote}, fate,
                   fate == Fate::ran      ? std::string_view(outcome.why)
                   : fate == Fate::cached ? std::string_view()
                                          : std::string_view(outcome.result.log),
                   time);
  turn.memory = std::max(turn.memory, outcome.cost.memory);
  turn.outputs = outcome.result.outputs;
  next_.finished(step, outcome);
}

void Recorder::retrying(const Step& step, std::string_view reason) {
  end({&step, false}, Fate::stopped, reason, tick());
  next_.retrying(step, reason);
}

// The scheduler reports every step here at least once before it ends.
void Recorder::progress(size_t done, size_t total, const std::vector<Activity>& now) {
  const double time = tick();
  std::set<Try> present;
  for (const Activity& activity : now) present.emplace(activity.step, activity.remote);
  std::erase_if(outrun_, [&](const Try& attempt) { return !present.contains(attempt); });
  for (auto it = running_.begin(); it != running_.end();) {
    const Try attempt = it++->first;
    if (present.contains(attempt)) continue;
    end(attempt, Fate::stopped,
        interrupted() != 0 ? "the build was interrupted"
        : attempt.second   ? "the farm gave no result"
                           : "the cache had lost one of its inputs",
        time);
  }
  uint64_t bytes = 0;
  for (const auto& [step, so_far, remote] : now) {
    const Try attempt{step, remote};
    if (outrun_.contains(attempt)) continue;
    if (!running_.contains(attempt)) begin(attempt, time - so_far.seconds);
    uint64_t& peak = running_[attempt].memory;
    peak = std::max(peak, so_far.memory);
    bytes += so_far.memory;
  }
  std::vector<MemorySample>& samples = timeline_.memory;
  if (samples.empty() || samples.back().bytes != bytes) samples.push_back({time, bytes});
  next_.progress(done, total, now);
}

Timeline Recorder::timeline(const Graph& graph) const {
  Timeline timeline = timeline_;
  connect_turns(timeline, graph);
  return timeline;
}

double Recorder::tick() {
  timeline_.last = clock_();
  if (!std::exchange(began_, true)) timeline_.first = timeline_.last;
  return timeline_.last;
}

void Recorder::begin(Try attempt, double start) {
  std::vector<bool>& lanes = timeline_.lanes;
  size_t lane = 0;
  while (lane < lanes.size() && (!free_since_[lane] || lanes[lane] != attempt.second)) ++lane;
  if (lane == lanes.size()) {
    lanes.push_back(attempt.second);
    free_since_.emplace_back(0.0);
  }
  // An end can be noticed after the next start. Viewers reject turns that overlap.
  start = std::max(start, std::exchange(free_since_[lane], std::nullopt).value());
  timeline_.first = std::min(timeline_.first, start);
  running_[attempt] = {.step = attempt.first, .start = start, .lane = lane};
}

Turn& Recorder::end(Try attempt, Fate fate, std::string_view note, double time) {
  const Step& step = *attempt.first;
  auto running = running_.extract(attempt);
  Turn turn = running ? std::move(running.mapped()) : Turn{.step = &step, .start = time};
  turn.fate = fate;
  turn.end = time;
  if (!note.empty()) turn.note = step.paths.with_real_paths(shortened(note));
  if (turn.lane) free_since_[*turn.lane] = time;
  return timeline_.turns.emplace_back(std::move(turn));
}

}  // namespace km

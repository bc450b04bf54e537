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
  Turn& turn = end(step, fate,
                   fate == Fate::ran      ? std::string_view(outcome.why)
                   : fate == Fate::cached ? std::string_view()
                                          : std::string_view(outcome.result.log),
                   tick());
  turn.memory = std::max(turn.memory, outcome.cost.memory);
  turn.outputs = outcome.result.outputs;
  next_.finished(step, outcome);
}

void Recorder::retrying(const Step& step, std::string_view reason) {
  end(step, Fate::stopped, reason, tick());
  next_.retrying(step, reason);
}

// The scheduler reports every step here at least once before it ends.
void Recorder::progress(size_t done, size_t total, const std::vector<Activity>& now) {
  const double time = tick();
  std::set<const Step*> gone;
  for (const auto& [step, turn] : running_) gone.insert(step);
  for (const Activity& activity : now) gone.erase(activity.step);
  for (const Step* step : gone) {
    end(*step, Fate::stopped,
        interrupted() != 0 ? "the build was interrupted" : "the cache had lost one of its inputs",
        time);
  }
  uint64_t bytes = 0;
  for (const auto& [step, so_far] : now) {
    if (!running_.contains(step)) begin(*step, time - so_far.seconds);
    uint64_t& peak = running_[step].memory;
    peak = std::max(peak, so_far.memory);
    bytes += so_far.memory;
  }
  std::vector<MemorySample>& samples = timeline_.memory;
  if (samples.empty() || samples.back().bytes != bytes) samples.push_back({time, bytes});
  next_.progress(done, total, now);
}

Timeline Recorder::timeline(const Graph& graph) const {
  Timeline timeline = timeline_;
  timeline.lanes = free_since_.size();
  connect_turns(timeline, graph);
  return timeline;
}

double Recorder::tick() {
  timeline_.last = clock_();
  if (!std::exchange(began_, true)) timeline_.first = timeline_.last;
  return timeline_.last;
}

void Recorder::begin(const Step& step, double start) {
  auto lane = std::ranges::find_if(free_since_, [](const auto& time) { return time.has_value(); });
  if (lane == free_since_.end()) lane = free_since_.emplace(lane, 0.0);
  // An end can be noticed after the next start. Viewers reject turns that overlap.
  start = std::max(start, std::exchange(*lane, std::nullopt).value());
  timeline_.first = std::min(timeline_.first, start);
  running_[&step] = {.step = &step, .start = start, .lane = lane - free_since_.begin()};
}

Turn& Recorder::end(const Step& step, Fate fate, std::string_view note, double time) {
  auto running = running_.extract(&step);
  Turn turn = running ? std::move(running.mapped()) : Turn{.step = &step, .start = time};
  turn.fate = fate;
  turn.end = time;
  if (!note.empty()) turn.note = step.paths.with_real_paths(shortened(note));
  if (turn.lane) free_since_[*turn.lane] = time;
  return timeline_.turns.emplace_back(std::move(turn));
}

}  // namespace km

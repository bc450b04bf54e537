#include "engine/forecast.hpp"

namespace km {
namespace {

constexpr size_t kRecentPeaks = 8;
constexpr double kNudge = 0.001;

}  // namespace

void Forecast::extend(std::optional<StepId> replaced) {
  const double following = replaced ? priority(*replaced) : 0;
  const StepId first = guesses_.size();
  guesses_.resize(graph_.size());
  for (StepId id = graph_.size(); id-- > first;) {
    Guess& guess = guesses_[id];
    const auto cost = history_.cost(graph_[id]);
    if (cost) guess.memory = cost->memory;
    guess.seconds = cost ? cost->seconds : graph_[id].seconds;
    guess.priority = std::max(guess.priority, following) + guess.seconds;
    for (const StepId needed : graph_[id].dependencies())
      guesses_[needed].priority = std::max(priority(needed), guess.priority);
  }
  for (StepId id = first; id < graph_.size(); ++id) {
    if (graph_[id].checks_source) put_first_in_unit(id, first);
  }
}

// A unit's steps lie together.
void Forecast::put_first_in_unit(StepId id, StepId first) {
  const auto of_unit = [&](StepId other) {
    return graph_[other].unit == graph_[id].unit && graph_[other].cell == graph_[id].cell;
  };
  StepId at = id;
  while (at > first && of_unit(at - 1)) --at;
  double highest = 0;
  for (; at < graph_.size() && of_unit(at); ++at)
    highest = std::max(highest, guesses_[at].priority);
  guesses_[id].priority = highest + kNudge;
  for (const StepId needed : graph_[id].dependencies())
    guesses_[needed].priority = highest + kNudge;
}

Demand Forecast::demand(StepId id) {
  const Guess& guess = guesses_[id];
  uint64_t memory = guess.memory.value_or(graph_[id].memory);
  if (const auto& peaks = peaks_[graph_[id].kind]; !guess.memory && !peaks.empty())
    memory = *std::ranges::max_element(peaks);
  return {guess.priority, memory + memory / 10, guess.alone};
}

void Forecast::note_run(StepId id, const Attempt& attempt) {
  const Step& step = graph_[id];
  // A farm does not tell of memory.
  if (!attempt.remote) {
    guesses_[id].memory = attempt.cost.memory;
    auto& peaks = peaks_[step.kind];
    peaks.push_back(attempt.cost.memory);
    if (peaks.size() > kRecentPeaks) peaks.pop_front();
  }
  history_.set_cost(step, {attempt.cost.seconds, guesses_[id].memory.value_or(step.memory)});
}

void Forecast::note_cut_short(StepId id, const Attempt& attempt) {
  Guess& guess = guesses_[id];
  guess.alone = guess.alone || attempt.end == Attempt::End::out_of_memory;
  // It needs more than it had.
  guess.memory = std::max(demand(id).memory, attempt.cost.memory + attempt.cost.memory / 2);
}

}  // namespace km

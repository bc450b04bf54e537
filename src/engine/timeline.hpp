// What a build did and when. Times are seconds since the command began.
#pragma once

#include "engine/step.hpp"

namespace km {

enum class Fate {
  ran,
  shared,  // took the result of an equal step that ran in this build
  cached,  // took a result from another build
  failed,
  declined,  // a shortcut that was given up
  stopped,   // cut short, to start again or by an interrupt
};

std::string_view name_of(Fate fate);

// One try at a step. A step that started again has several.
struct Turn {
  const Step* step = nullptr;
  Fate fate = Fate::stopped;
  double start = 0;
  double end = 0;
  // The job slot that it held. None if it was settled without running.
  std::optional<size_t> lane;
  uint64_t memory = 0;
  // Why it ran, or why it came to nothing.
  std::string note;
  Strings outputs;
  // For a shared one, the turn that did the work.
  std::optional<size_t> source;

  double seconds() const { return end - start; }
};

// Of all running steps together, until the next sample.
struct MemorySample {
  double time = 0;
  uint64_t bytes = 0;
};

struct Timeline {
  std::vector<Turn> turns;  // in the order that they ended
  std::vector<MemorySample> memory;
  // The longest chain of turns that each needed the one before: no number of cores beats it.
  std::vector<size_t> critical_path;
  std::vector<bool> lanes;  // whether each is on the farm
  // When the scheduler was at work. Setup comes before, and writing the output after.
  double first = 0;
  double last = 0;
};

// Tells shared turns from cached ones, and finds the critical path. The turns' steps are `graph`'s.
void connect_turns(Timeline& timeline, const Graph& graph);

}  // namespace km

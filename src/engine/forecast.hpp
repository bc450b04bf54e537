// What each step is expected to take, and so how urgent it is. It decides no result.
#pragma once

#include "engine/admission.hpp"
#include "engine/executor.hpp"

namespace km {

class Forecast {
 public:
  Forecast(const Graph& graph, History& history) : graph_(graph), history_(history) {}

  // For the steps that the graph has gained. They take the place of `replaced`, if any.
  void extend(std::optional<StepId> replaced);
  double seconds(StepId id) const { return guesses_[id].seconds; }
  double priority(StepId id) const { return guesses_[id].priority; }
  // A step never measured is taken to be as large as the recent ones of its kind.
  Demand demand(StepId id);

  void note_run(StepId id, const Attempt& attempt);
  // For one that was stopped or killed for want of memory.
  void note_cut_short(StepId id, const Attempt& attempt);

 private:
  struct Guess {
    double seconds = 0;
    double priority = 0;
    std::optional<uint64_t> memory;  // as measured
    bool alone = false;
  };
  void put_first_in_unit(StepId id, StepId first);

  const Graph& graph_;
  History& history_;
  std::vector<Guess> guesses_;
  std::map<std::string, std::deque<uint64_t>> peaks_;  // by kind
};

}  // namespace km

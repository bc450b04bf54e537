// The part of a graph that is this machine's to run, and what else it runs for the sake of that.
#pragma once

#include "engine/step.hpp"

namespace km {

// Whether a step is this machine's to run. `planned` is the step itself or, for one that a fallback
// added, the step of the first graph that it stands in for.
using Share = std::function<bool(const Step& step, StepId planned)>;

class OwnSteps {
 public:
  // The steps that still use a step's result.
  using Users = std::function<std::vector<StepId>(StepId)>;

  // With no `share`, every step is ours.
  OwnSteps(const Graph& graph, Share share) : graph_(graph), share_(std::move(share)) {}

  // Takes in the steps that the graph has gained. They take the place of `replaced`, if any.
  void extend(std::optional<StepId> replaced);
  size_t count() const { return count_; }
  bool contains(StepId id) const { return marks_[id].own; }
  StepId planned(StepId id) const { return marks_[id].planned; }
  // Whether it is ours, or one of ours needs it.
  bool need(StepId id, const Users& users) const;

  // True, once, for a costly step of another machine. Until all else is done, a trial may make it
  // needless or its own machine may finish it.
  bool put_off(StepId id);
  std::deque<StepId> take_put_off() { return std::exchange(put_off_, {}); }

 private:
  struct Mark {
    StepId planned = 0;
    bool own = true;
    bool waited = false;
  };

  const Graph& graph_;
  Share share_;
  std::vector<Mark> marks_;
  std::deque<StepId> put_off_;
  size_t count_ = 0;
};

}  // namespace km

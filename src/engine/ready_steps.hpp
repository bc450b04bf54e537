// The steps that could start now, most urgent first, and which machine gets each.
//
// The farm gets all that it can take. A core here that has nothing else to do takes a step for
// which the farm has no room, or else races the farm for one that is overdue. So a farm that is
// slow, stuck or gone only costs time, and a race never throws progress away.
#pragma once

#include <set>

#include "engine/farm.hpp"

namespace km {

class ReadySteps {
 public:
  using Time = std::chrono::steady_clock::time_point;

  // `farm` may be null.
  ReadySteps(const Graph& graph, const Farm* farm) : graph_(graph), farm_(farm) {}

  void add(StepId id, double priority);
  void add_for_here(StepId id, double priority);
  // False if it was not there.
  bool remove(StepId id);
  void clear();

  std::optional<StepId> take_for_farm(size_t in_flight);
  // They stay until they are removed.
  std::vector<StepId> next_for_here(size_t most) const;

  // For a step on the farm that is expected to take `seconds`. See Control for `taken_up`.
  bool is_overdue(Time sent, Time taken_up, double seconds) const;
  // For each step that the farm finished or that was raced. While the farm only loses, no core
  // waits for it. Each race that it wins was in vain, so its workers are given longer.
  void note_finish(bool remote, bool raced);

 private:
  using Queue = std::set<std::pair<double, StepId>>;

  const Graph& graph_;
  const Farm* farm_;
  Queue here_;
  Queue portable_;
  std::map<StepId, double> ranks_;
  bool farm_behind_ = false;
  double slack_ = 4;  // times the expected seconds
};

}  // namespace km

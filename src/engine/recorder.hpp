// Watches the scheduler and writes down a Timeline.
#pragma once

#include "engine/scheduler.hpp"
#include "engine/timeline.hpp"

namespace km {

class Recorder : public Observer {
 public:
  // Every call is passed on to `next`. `clock` gives the seconds since the command began.
  Recorder(Observer& next, std::function<double()> clock) : next_(next), clock_(std::move(clock)) {}

  void finished(const Step& step, const Outcome& outcome) override;
  void retrying(const Step& step, std::string_view reason) override;
  void progress(size_t done, size_t total, const std::vector<Activity>& now) override;

  // What has ended so far. It points into `graph`.
  Timeline timeline(const Graph& graph) const;

 private:
  // A step, and whether it is on the farm. It may be in both places.
  using Try = std::pair<const Step*, bool>;

  double tick();
  void begin(Try attempt, double start);
  Turn& end(Try attempt, Fate fate, std::string_view note, double time);

  Observer& next_;
  std::function<double()> clock_;
  Timeline timeline_;
  std::map<Try, Turn> running_;
  std::set<Try> outrun_;                           // ended, though they have not stopped yet
  std::vector<std::optional<double>> free_since_;  // by lane
  bool began_ = false;
};

}  // namespace km

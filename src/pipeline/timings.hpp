// `build --timings`: where the page and the trace go, and writing them.
#pragma once

#include <chrono>

#include "engine/recorder.hpp"
#include "pipeline/timings_page.hpp"
#include "pipeline/workspace.hpp"

namespace km {

// Refuses `--timings page.html`, which names a project.
void check_timings_usage(const MatrixOptions& matrix, const BuildOptions& options);

class Timings {
 public:
  using Start = std::chrono::steady_clock::time_point;

  // Throws InputError unless both files can be written, and harm nothing there.
  Timings(const BuildOptions& options, const std::list<PlannedProject>& projects, Observer& next,
          Start start);

  Observer& observer() { return recorder_; }
  // Also says where the files are. `result` is as in BuildFacts.
  void write(const BuildGraph& graph, const RunOptions& limits, std::string result) const;
  // For the report.
  Value paths() const;

 private:
  std::function<double()> clock_;
  Recorder recorder_;
  Strings projects_;
  fs::path page_;
  fs::path trace_;
};

}  // namespace km

// Tells the user what the scheduler is doing, and counts it for the report.
#pragma once

#include "engine/diagnostics.hpp"
#include "engine/summary.hpp"

namespace km {

struct Tally {
  size_t ran = 0;
  size_t remote = 0;     // of those that ran
  size_t came_back = 0;  // from the farm, and then ran here
  size_t cached = 0;     // from an earlier build, or from an equal step of this one
  size_t failed = 0;
  size_t declined = 0;
  double seconds = 0;
  double remote_seconds = 0;
  uint64_t peak_memory = 0;
};

class Progress : public Observer {
 public:
  // Gives a hint for a step's log, or nothing.
  using Adviser = std::function<std::string(const Step&, std::string_view log)>;

  explicit Progress(
      bool explain, Adviser adviser = [](const Step&, std::string_view) { return ""; })
      : explain_(explain), adviser_(std::move(adviser)) {}

  // Its traffic goes into the status line.
  void show(const Farm* farm) { farm_ = farm; }
  void finished(const Step& step, const Outcome& outcome) override;
  void retrying(const Step& step, std::string_view reason) override;
  void progress(size_t done, size_t total, const std::vector<Activity>& now) override;
  // For steps like `like` that a summary stood in for. They count as cached.
  void summarized(const Step& like, const Summary& summary);

  // By kind of step.
  const std::map<std::string, Tally>& tallies() const { return tallies_; }
  Tally total() const;

 private:
  void warn(const Step& step, std::string_view log);

  bool explain_;
  Adviser adviser_;
  const Farm* farm_ = nullptr;
  // By origin: two projects may have the same fault in files of the same name.
  std::map<std::string, DiagnosticFilter> warnings_;
  std::map<std::string, DiagnosticFilter> errors_;
  std::map<std::string, Tally> tallies_;
  size_t done_ = 0;
  size_t steps_ = 0;
};

}  // namespace km

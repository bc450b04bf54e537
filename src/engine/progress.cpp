#include "engine/progress.hpp"

#include "base/console.hpp"
#include "engine/farm.hpp"

namespace km {

void Progress::finished(const Step& step, const Outcome& outcome) {
  Tally& tally = tallies_[step.kind];
  const std::string& log = outcome.result.log;
  if (outcome.state == Outcome::State::declined) {
    // One that was only remembered has cost nothing.
    ++(outcome.cost.seconds > 0 ? tally.declined : tally.cached);
    tally.seconds += outcome.cost.seconds;
    return;
  }
  if (outcome.state == Outcome::State::failed) {
    ++tally.failed;
    if (const std::string text = errors_[step.origin].fresh(log); !text.empty()) {
      console::error(fmt::format("{} failed for {}\n{}", step.label(), step.cell,
                                 step.paths.with_real_paths(text)),
                     adviser_(step, log));
    }
    return;
  }
  if (outcome.state == Outcome::State::cached) {
    ++tally.cached;
  } else {
    ++tally.ran;
    tally.seconds += outcome.cost.seconds;
    tally.remote += outcome.remote ? 1 : 0;
    tally.remote_seconds += outcome.remote ? outcome.cost.seconds : 0;
    tally.came_back += outcome.came_back.empty() ? 0 : 1;
    if (!outcome.came_back.empty() && (explain_ || total().came_back == 1)) {
      console::warning(fmt::format("{} ran here, as the farm gave no result: {}", step.label(),
                                   step.paths.with_real_paths(outcome.came_back)));
    }
    tally.peak_memory = std::max(tally.peak_memory, outcome.cost.memory);
    if (explain_ || !console::is_terminal()) {
      // Several steps may end between two calls of progress().
      console::print(fmt::format("[{}/{}] {} ({}, {:.1f} s{}){}", ++done_, steps_, step.label(),
                                 step.cell, outcome.cost.seconds,
                                 outcome.remote ? " on the farm" : "",
                                 explain_ ? ": " + step.paths.with_real_paths(outcome.why) : ""));
    }
  }
  warn(step, log);
}

void Progress::summarized(const Step& like, const Summary& summary) {
  for (const auto& [kind, count] : summary.steps) tallies_[kind].cached += count;
  for (const std::string& log : summary.logs) warn(like, log);
}

void Progress::warn(const Step& step, std::string_view log) {
  if (const std::string text = warnings_[step.origin].fresh(log); !text.empty()) {
    const std::string hint = adviser_(step, text);
    console::print(step.paths.with_real_paths(text) + (hint.empty() ? "" : "\nhint: " + hint));
  }
}

void Progress::retrying(const Step& step, std::string_view reason) {
  console::warning(fmt::format("{}: {}", step.label(), reason));
}

void Progress::progress(size_t done, size_t total, const std::vector<Activity>& now) {
  constexpr size_t kRows = 8;
  done_ = done;
  steps_ = total;
  Strings rows;
  if (!now.empty()) {
    const auto remote = static_cast<size_t>(std::ranges::count(now, true, &Activity::remote));
    rows.push_back(fmt::format("[{}/{}] {} running{}, {} cached", done, total, now.size() - remote,
                               farm_ == nullptr ? ""
                                                : fmt::format(" here, {} on the farm ({})", remote,
                                                              farm_->tally().traffic()),
                               this->total().cached));
  }
  for (size_t i = 0; i < std::min(now.size(), kRows); ++i) {
    rows.push_back(fmt::format("{:5.0f} s {:>10}  {}", now[i].so_far.seconds,
                               now[i].remote ? "farm" : format_size(now[i].so_far.memory),
                               now[i].step->label()));
  }
  console::status(rows);
}

Tally Progress::total() const {
  Tally sum;
  for (const auto& [kind, tally] : tallies_) {
    sum.ran += tally.ran;
    sum.remote += tally.remote;
    sum.came_back += tally.came_back;
    sum.remote_seconds += tally.remote_seconds;
    sum.cached += tally.cached;
    sum.failed += tally.failed;
  }
  return sum;
}

}  // namespace km

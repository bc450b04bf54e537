// Brings a graph up to date. One thread makes every decision; each running step has a thread that
// only executes it.
#pragma once

#include <chrono>
#include <memory>

#include "base/error.hpp"
#include "engine/history.hpp"
#include "engine/runner.hpp"
#include "engine/share.hpp"
#include "engine/step_cache.hpp"

namespace km {

struct Outcome {
  enum class State {
    pending,
    ran,
    cached,
    failed,
    skipped,   // after a failure in its unit
    declined,  // a trial that failed, or a step that was of use only with one
  };
  State state = State::pending;
  StepResult result;
  Cost cost;
  std::string why;        // it ran
  bool remote = false;    // it ran on the farm
  std::string came_back;  // why the farm gave no result, if it was sent there
  bool ok() const { return state == State::ran || state == State::cached; }
};

struct Activity {
  const Step* step = nullptr;
  Cost so_far;
  bool remote = false;
};

class Observer {
 public:
  virtual ~Observer() = default;
  // For steps that ran, were cached or failed, trials included.
  virtual void finished(const Step& /*step*/, const Outcome& /*outcome*/) {}
  // Comes before `finished`. `footprint` is that of its stored result, or null if it has none.
  virtual void settled(const Step& /*step*/, StepId /*planned*/, const Outcome& /*outcome*/,
                       const Footprint* /*footprint*/) {}
  virtual void retrying(const Step& /*step*/, std::string_view /*reason*/) {}
  // Called on every change, and several times a second.
  virtual void progress(size_t /*done*/, size_t /*total*/, const std::vector<Activity>& /*now*/) {}
};

class Farm;
class SharedCache;

// Thrown once the running steps have been stopped for `RunOptions::stop_at`.
class OutOfTime : public Interrupted {};

// The cache has lost an output that was given with `Scheduler::provide`.
class LostProvision : public std::exception {};

// Ends the retries.
[[noreturn]] void throw_cache_keeps_losing();

struct RunOptions {
  unsigned jobs = 1;
  uint64_t memory = UINT64_MAX / 2;
  bool keep_going = false;
  SharedCache* shared = nullptr;
  std::optional<std::chrono::steady_clock::time_point> stop_at;
  // If set, only these steps are brought up to date, and what they need.
  Share share;
  Runner* runner = &local_runner();
  Farm* farm = nullptr;
};

class Scheduler {
 public:
  // Fallbacks add to `graph`.
  Scheduler(Graph& graph, StepCache& cache, const RunOptions& options, Observer& observer);
  ~Scheduler();

  // Settles a step that was done elsewhere, with these blobs, or that failed there.
  void provide(StepId step, std::optional<Strings> outputs);
  // True if every step succeeded or was replaced. Throws Interrupted once its children have ended.
  bool run();
  // Takes what the caches have, and runs nothing.
  void survey();
  // How many steps of `share`, or of all, are still to run.
  size_t pending(const Share& share = {}) const;
  const Outcome& outcome(StepId step) const;
  // Copies an output out of the cache. False if its blob was lost: `run` again to remake it.
  bool restore(const Output& output, const fs::path& to) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace km

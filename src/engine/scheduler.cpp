#include "engine/scheduler.hpp"

#include <chrono>
#include <condition_variable>
#include <deque>
#include <list>
#include <set>
#include <thread>

#include "base/error.hpp"
#include "base/locks.hpp"
#include "engine/admission.hpp"
#include "engine/executor.hpp"

namespace km {
namespace {

using State = Outcome::State;
using End = Attempt::End;
using Clock = std::chrono::steady_clock;

// A pass ends early only where a blob is lost, and each pass repairs one more level of the graph.
constexpr int kMaxPasses = 20;
constexpr size_t kLookAhead = 64;
constexpr size_t kRecentPeaks = 8;

struct Node {
  Outcome outcome;
  std::vector<StepId> dependents;
  size_t unmet = 0;
  std::string key;
  double priority = 0;
  std::optional<uint64_t> memory;  // as measured
  bool alone = false;
  bool running = false;
};

struct Running {
  StepId id = 0;
  Clock::time_point started = Clock::now();
  Control control;
  std::optional<Attempt> attempt;  // under the mutex
  std::jthread thread;
};

std::vector<StepId> dependencies(const Step& step) {
  if (step.replaced_by) return {*step.replaced_by};
  std::vector<StepId> ids = step.after;
  for (const Input& input : step.inputs) {
    if (input.from) ids.push_back(input.from->step);
  }
  return ids;
}

std::string unit_of(const Step& step) { return join({step.origin, step.cell, step.unit}, "\n"); }

}  // namespace

class Scheduler::Impl {
 public:
  Impl(Graph& graph, StepCache& cache, const RunOptions& options, Observer& observer)
      : graph_(graph),
        cache_(cache),
        options_(options),
        observer_(observer),
        history_(cache.history_dir()) {
    add_nodes(0);
  }

  ~Impl() {
    for (Running& job : running_) job.control.stop = true;
  }

  bool run() {
    do {
      if (++passes_ > kMaxPasses) {
        throw Error("the cache keeps losing results as they are made",
                    "raise KERNMILL_CACHE_SIZE, or check the disk that holds KERNMILL_CACHE");
      }
      pass();
    } while (lost_input_ && !halted());
    observer_.progress(done_, nodes_.size(), {});
    history_.save();
    throw_if_interrupted();
    return std::ranges::all_of(nodes_, [](const Node& node) {
      return node.outcome.ok() || node.outcome.state == State::declined;
    });
  }

  const Outcome& outcome(StepId id) const { return nodes_.at(id).outcome; }
  const BlobStore& blobs() const { return cache_.blobs(); }

 private:
  // For the steps that the graph has gained. `following` is the work that waits for them.
  void add_nodes(double following) {
    const StepId first = nodes_.size();
    nodes_.resize(graph_.size());
    for (StepId id = graph_.size(); id-- > first;) {
      Node& node = nodes_[id];
      const auto cost = history_.cost(graph_[id]);
      if (cost) node.memory = cost->memory;
      node.priority =
          std::max(node.priority, following) + (cost ? cost->seconds : graph_[id].seconds);
      for (const StepId needed : dependencies(graph_[id])) {
        nodes_[needed].dependents.push_back(id);
        nodes_[needed].priority = std::max(nodes_[needed].priority, node.priority);
      }
    }
  }

  bool halted() const {
    return interrupted() != 0 || (!failed_units_.empty() && !options_.keep_going);
  }

  void pass() {
    reset();
    while (true) {
      for (; !unblocked_.empty() && !halted(); unblocked_.pop_front()) examine(unblocked_.front());
      while (!halted() && start_next()) {
      }
      if (running_.empty() && (unblocked_.empty() || halted())) return;
      if (unblocked_.empty() || halted()) wait();
    }
  }

  // Keeps what an earlier pass finished, unless its output has been lost since.
  void reset() {
    lost_input_ = false;
    done_ = 0;
    checker_.emplace(cache_.blobs(), cache_.digests());
    for (Node& node : nodes_) {
      if (node.outcome.state == State::failed || node.outcome.state == State::declined ||
          (node.outcome.ok() && blobs().contains_all(node.outcome.result.outputs))) {
        ++done_;
      } else {
        node.outcome = {};
      }
    }
    // A trial that succeeded may have lost its output after what needed it was declined.
    for (StepId id = nodes_.size(); id-- > 0;) drop_if_unneeded(id);
    await_dependencies(0);
  }

  void await_dependencies(StepId first) {
    for (StepId id = first; id < nodes_.size(); ++id) {
      if (outcome(id).state != State::pending) continue;
      nodes_[id].unmet = std::ranges::count_if(
          dependencies(graph_[id]), [&](StepId needed) { return !outcome(needed).ok(); });
      if (nodes_[id].unmet == 0) unblocked_.push_back(id);
    }
  }

  Strings input_digests(const Step& step) const {
    Strings digests;
    for (const Input& input : step.inputs) {
      digests.push_back(input.from ? outcome(input.from->step).result.outputs.at(input.from->index)
                                   : sha256(input.text));
    }
    return digests;
  }

  // Equal for steps that would fail alike.
  std::string failure_key(StepId id) const {
    std::string key = nodes_[id].key;
    for (const Mount& mount : graph_[id].mounts) key += mount.hidden ? "" : mount.dir;
    return key;
  }

  // Settles a step from the cache, parks it behind an equal one, or queues it.
  void examine(StepId id) {
    const Step& step = graph_[id];
    Node& node = nodes_[id];
    if (node.outcome.state != State::pending) return;
    if (step.replaced_by) {
      node.outcome = outcome(*step.replaced_by);
      ++done_;
      return release_dependents(id);
    }
    const StepKey key = make_key(step, input_digests(step));
    node.key = key.digest;
    node.outcome.why = step.uncached;
    if (step.uncached.empty()) {
      if (const auto twins = twins_.find(node.key); twins != twins_.end()) {
        twins->second.push_back(id);
        return;
      }
      if (const auto failed = failures_.find(failure_key(id)); failed != failures_.end()) {
        return settle(id, State::failed, {.log = failed->second});
      }
      Lookup lookup = cache_.find(step, key, *checker_);
      if (lookup.hit) return settle(id, State::cached, std::move(*lookup.hit));
      node.outcome.why = lookup.miss.empty() ? explain(step, key) : lookup.miss;
      twins_[node.key];
    }
    ready_.emplace(-node.priority, id);
  }

  std::string explain(const Step& step, const StepKey& key) {
    const std::string last = history_.last_key(step);
    if (last.empty()) return "it has not run before";
    return cache_.change_since(last, step, key, *checker_);
  }

  void settle(StepId id, State state, StepResult result) {
    Node& node = nodes_[id];
    const Step& step = graph_[id];
    if (state == State::failed) failures_[failure_key(id)] = result.log;
    if (step.trial && (state == State::failed || result.declined)) {
      const Outcome declined{State::declined, std::move(result), node.outcome.cost};
      observer_.finished(step, declined);
      return decline(id, step, declined.result.log);
    }
    node.outcome.state = state;
    node.outcome.result = std::move(result);
    ++done_;
    if (state != State::skipped) observer_.finished(step, node.outcome);
    if (state == State::failed) failed_units_.insert(unit_of(step));
    if (!node.outcome.ok()) return;
    if (step.uncached.empty()) history_.set_last_key(step, node.key);
    release_dependents(id);
  }

  bool waits_for(StepId id, StepId needed) const {
    return outcome(id).state == State::pending && graph_[id].replaced_by.value_or(needed) == needed;
  }

  void release_dependents(StepId id) {
    for (const StepId next : nodes_[id].dependents) {
      if (waits_for(next, id) && --nodes_[next].unmet == 0) unblocked_.push_back(next);
    }
  }

  void decline(StepId id, const Step& cause, const std::string& log) {
    Step& step = graph_[id];
    const std::vector<StepId> needed = dependencies(step);
    if (step.fallback && !step.replaced_by) {
      const StepId first = graph_.size();
      step.replaced_by = step.fallback(graph_, cause, log);
      add_nodes(nodes_[id].priority);
      await_dependencies(first);
      nodes_[*step.replaced_by].dependents.push_back(id);
      nodes_[id].unmet = 1;
    } else {
      nodes_[id].outcome.state = State::declined;
      ++done_;
      // The last first: a unit that gives up as a whole need not replace its parts.
      std::vector<StepId> dependents = nodes_[id].dependents;
      std::ranges::sort(dependents, std::greater());
      for (const StepId next : dependents) {
        if (waits_for(next, id)) decline(next, cause, log);
      }
    }
    for (const StepId earlier : needed) drop_if_unneeded(earlier);
  }

  void drop_if_unneeded(StepId id) {
    Node& node = nodes_[id];
    const auto uses_it = [&](StepId next) {
      return outcome(next).state != State::declined && graph_[next].replaced_by.value_or(id) == id;
    };
    if (node.outcome.state != State::pending || node.running || node.dependents.empty() ||
        std::ranges::any_of(node.dependents, uses_it)) {
      return;
    }
    node.outcome.state = State::declined;
    ++done_;
    if (ready_.erase({-node.priority, id}) > 0) release_twins(id);
    for (const StepId needed : dependencies(graph_[id])) drop_if_unneeded(needed);
  }

  // Steps that waited for an equal one look in the cache again.
  void release_twins(StepId id) {
    if (!graph_[id].uncached.empty()) return;
    const auto twins = twins_.extract(nodes_[id].key);
    unblocked_.insert(unblocked_.end(), twins.mapped().begin(), twins.mapped().end());
  }

  // A step never measured is taken to be as large as the recent ones of its kind.
  Demand demand(StepId id) {
    const Node& node = nodes_[id];
    uint64_t memory = node.memory.value_or(graph_[id].memory);
    if (const auto& peaks = peaks_[graph_[id].kind]; !node.memory && !peaks.empty()) {
      memory = *std::ranges::max_element(peaks);
    }
    return {node.priority, memory + memory / 10, node.alone};
  }

  bool start_next() {
    if (running_.size() >= options_.jobs) return false;
    std::vector<Demand> waiting;
    for (auto it = ready_.begin(); it != ready_.end() && waiting.size() < kLookAhead; ++it) {
      waiting.push_back(demand(it->second));
    }
    std::vector<Demand> active;
    for (const Running& job : running_) {
      active.push_back(demand(job.id));
      active.back().memory = std::max(active.back().memory, job.control.memory.load());
    }
    const auto chosen = admit(waiting, active, options_.jobs, options_.memory);
    if (!chosen) return false;
    const StepId id =
        ready_.extract(std::next(ready_.begin(), std::ptrdiff_t(*chosen))).value().second;
    if (failed_units_.contains(unit_of(graph_[id]))) {
      release_twins(id);
      settle(id, State::skipped, {});
    } else {
      start(id);
    }
    return true;
  }

  void start(StepId id) {
    if (!scratch_) scratch_.emplace(cache_.scratch_parent());
    const Strings inputs = input_digests(graph_[id]);
    Job job{graph_[id], make_key(graph_[id], inputs), inputs,
            scratch_->path() / std::to_string(id)};
    Running& slot = running_.emplace_back();
    slot.id = id;
    nodes_[id].running = true;
    slot.thread = std::jthread([this, &slot, job = std::move(job)] {
      Attempt attempt = execute(job, cache_, slot.control);
      const std::lock_guard lock(mutex_);
      slot.attempt = std::move(attempt);
      wake_.notify_one();
    });
  }

  void wait() {
    std::vector<Activity> now;
    for (const Running& job : running_) {
      const std::chrono::duration<double> elapsed = Clock::now() - job.started;
      now.push_back({&graph_[job.id], {elapsed.count(), job.control.memory}});
    }
    observer_.progress(done_, nodes_.size(), now);
    shed_load();

    std::list<Running> ended;
    std::unique_lock lock(mutex_);
    const auto has_ended = [](const Running& job) { return job.attempt.has_value(); };
    wake_.wait_for(lock, std::chrono::milliseconds(100),
                   [&] { return std::ranges::any_of(running_, has_ended); });
    for (auto it = running_.begin(); it != running_.end();) {
      const auto current = it++;
      if (has_ended(*current)) ended.splice(ended.end(), running_, current);
    }
    lock.unlock();
    for (Running& job : ended) conclude(job.id, std::move(*job.attempt));
  }

  // Guesses can be wrong. Stopping the youngest step loses the least, and comes before the kernel
  // chooses a victim, which in a container may be everything.
  void shed_load() {
    uint64_t used = 0;
    for (const Running& job : running_) {
      if (job.control.stop) return;
      used += job.control.memory;
    }
    if (running_.size() > 1 && used > options_.memory) running_.back().control.stop = true;
  }

  void measured(StepId id, const Cost& cost) {
    nodes_[id].memory = cost.memory;
    auto& peaks = peaks_[graph_[id].kind];
    peaks.push_back(cost.memory);
    if (peaks.size() > kRecentPeaks) peaks.pop_front();
    history_.set_cost(graph_[id], cost);
  }

  void conclude(StepId id, Attempt attempt) {
    Node& node = nodes_[id];
    node.running = false;
    node.outcome.cost = attempt.cost;
    if (interrupted() != 0 && attempt.end != End::ran) return;
    if (attempt.end == End::stopped || (attempt.end == End::out_of_memory && !node.alone)) {
      node.alone = node.alone || attempt.end == End::out_of_memory;
      // It was cut short, so it needs more than it had.
      node.memory = std::max(demand(id).memory, attempt.cost.memory + attempt.cost.memory / 2);
      observer_.retrying(graph_[id], node.alone ? "it ran out of memory, and will run alone"
                                                : "memory is short, so it will start again later");
      ready_.emplace(-node.priority, id);
      return;
    }
    release_twins(id);
    if (attempt.end == End::lost_input) {
      lost_input_ = true;
      return;
    }
    if (attempt.end == End::out_of_memory) {
      attempt.result.log += fmt::format(
          "\nit ran out of memory at {} while running alone; finished steps are kept\n"
          "hint: raise the memory limit, or split this file's template instantiations",
          format_size(attempt.cost.memory));
    }
    if (attempt.end == End::ran) measured(id, attempt.cost);
    if (!attempt.untracked.empty()) node.outcome.why = attempt.untracked;
    settle(id,
           attempt.end == End::ran      ? State::ran
           : attempt.end == End::cached ? State::cached
                                        : State::failed,
           std::move(attempt.result));
  }

  Graph& graph_;
  StepCache& cache_;
  RunOptions options_;
  Observer& observer_;
  History history_;
  std::deque<Node> nodes_;
  std::optional<FootprintChecker> checker_;
  std::optional<ScratchDir> scratch_;

  std::deque<StepId> unblocked_;
  std::set<std::pair<double, StepId>> ready_;
  // By the key of a step that is queued or running: the equal steps that wait for it.
  std::map<std::string, std::vector<StepId>> twins_;
  std::map<std::string, std::string> failures_;
  std::set<std::string> failed_units_;
  std::map<std::string, std::deque<uint64_t>> peaks_;
  size_t done_ = 0;
  int passes_ = 0;
  bool lost_input_ = false;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::list<Running> running_;  // last, so that its threads end before what they use
};

Scheduler::Scheduler(Graph& graph, StepCache& cache, const RunOptions& options, Observer& observer)
    : impl_(std::make_unique<Impl>(graph, cache, options, observer)) {}

Scheduler::~Scheduler() = default;

bool Scheduler::run() { return impl_->run(); }

const Outcome& Scheduler::outcome(StepId step) const { return impl_->outcome(step); }

bool Scheduler::restore(const Output& output, const fs::path& to) const {
  return impl_->blobs().restore(outcome(output.step).result.outputs.at(output.index), to);
}

}  // namespace km

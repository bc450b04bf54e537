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
#include "engine/shared_cache.hpp"

namespace km {
namespace {

using State = Outcome::State;
using End = Attempt::End;
using Clock = std::chrono::steady_clock;

// A pass ends early only where a blob is lost, and each pass repairs one more level of the graph.
constexpr int kMaxPasses = 20;
constexpr size_t kLookAhead = 64;
constexpr size_t kRecentPeaks = 8;
// Seconds from which a step of another machine's share is not run lightly.
constexpr double kCostly = 1;

struct Node {
  Outcome outcome;
  std::vector<StepId> dependents;
  size_t unmet = 0;
  std::string key;
  double priority = 0;
  std::optional<uint64_t> memory;  // as measured
  bool alone = false;
  bool running = false;
  StepId planned = 0;
  bool own = true;       // it is in our share
  bool put_off = false;  // it is not, and has waited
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
    add_nodes(std::nullopt);
  }

  ~Impl() {
    for (Running& job : running_) job.control.stop = true;
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [&] { return answers_.size() == asking_; });
  }

  bool run() {
    do {
      // A blob that the shared cache has lost is never asked for again, so such passes end.
      const size_t lost = options_.shared != nullptr ? options_.shared->tally().lost : 0;
      if (std::exchange(shared_losses_, lost) == lost && ++passes_ > kMaxPasses) {
        throw Error("the cache keeps losing results as they are made",
                    "raise KERNMILL_CACHE_SIZE, or check the disk that holds KERNMILL_CACHE");
      }
      pass();
    } while (lost_input_ && !halted());
    observer_.progress(done_, total_, {});
    history_.save();
    throw_if_interrupted();
    if (out_of_time() && pending({}) > 0 && failed_units_.empty()) throw OutOfTime();
    return std::ranges::all_of(nodes_, [](const Node& node) {
      return !node.own || node.outcome.ok() || node.outcome.state == State::declined;
    });
  }

  void survey() {
    const unsigned jobs = std::exchange(options_.jobs, 0);
    pass();
    options_.jobs = jobs;
    throw_if_interrupted();
  }

  size_t pending(const Share& share) const {
    size_t count = 0;
    for (StepId id = 0; id < nodes_.size(); ++id) {
      const Node& node = nodes_[id];
      if (node.outcome.state == State::pending &&
          (share ? share(graph_[id], node.planned) : node.own))
        ++count;
    }
    return count;
  }

  const Outcome& outcome(StepId id) const { return nodes_.at(id).outcome; }
  const BlobStore& blobs() const { return cache_.blobs(); }

 private:
  // For the steps that the graph has gained. They take the place of `replaced`, if any.
  void add_nodes(std::optional<StepId> replaced) {
    const double following = replaced ? nodes_[*replaced].priority : 0;
    const StepId first = nodes_.size();
    nodes_.resize(graph_.size());
    for (StepId id = graph_.size(); id-- > first;) {
      Node& node = nodes_[id];
      node.planned = replaced ? nodes_[*replaced].planned : id;
      node.own = !options_.share || options_.share(graph_[id], node.planned);
      total_ += node.own ? 1 : 0;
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

  void count_done(StepId id) { done_ += nodes_[id].own ? 1 : 0; }

  bool out_of_time() const { return options_.stop_at && Clock::now() >= *options_.stop_at; }

  bool halted() const {
    return interrupted() != 0 || out_of_time() || (!failed_units_.empty() && !options_.keep_going);
  }

  void pass() {
    reset();
    while (true) {
      for (; !unblocked_.empty() && !halted(); unblocked_.pop_front()) examine(unblocked_.front());
      while (!halted() && start_next()) {
      }
      if (!unblocked_.empty() && !halted()) continue;
      if (!running_.empty() || asking_ > 0) {
        wait();
      } else if (put_off_.empty() || halted()) {
        return;
      } else {
        unblocked_ = std::exchange(put_off_, {});
      }
    }
  }

  // Keeps what an earlier pass finished, unless its output has been lost since.
  void reset() {
    lost_input_ = false;
    done_ = 0;
    unblocked_.clear();
    ready_.clear();
    twins_.clear();
    checker_.emplace(cache_.blobs(), cache_.digests());
    for (StepId id = 0; id < nodes_.size(); ++id) {
      Node& node = nodes_[id];
      if (node.outcome.state == State::failed || node.outcome.state == State::declined ||
          (node.outcome.ok() && blobs().contains_all(node.outcome.result.outputs))) {
        count_done(id);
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

  bool uses(StepId user, StepId id) const {
    return outcome(user).state != State::declined && graph_[user].replaced_by.value_or(id) == id;
  }

  bool serves_share(StepId id) const {
    return nodes_[id].own || std::ranges::any_of(nodes_[id].dependents, [&](StepId next) {
             return uses(next, id) && serves_share(next);
           });
  }

  // Settles a step from the cache, parks it behind an equal one, or queues it.
  void examine(StepId id) {
    const Step& step = graph_[id];
    Node& node = nodes_[id];
    if (node.outcome.state != State::pending || !serves_share(id)) return;
    // Until all else is done, a trial may make it needless or its own machine may finish it.
    if (!node.own && step.seconds >= kCostly && !std::exchange(node.put_off, true)) {
      return put_off_.push_back(id);
    }
    if (step.replaced_by) {
      node.outcome = outcome(*step.replaced_by);
      count_done(id);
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
      if (options_.shared != nullptr) return ask_shared_cache(id, key);
    }
    ready_.emplace(-node.priority, id);
  }

  void ask_shared_cache(StepId id, const StepKey& key) {
    options_.shared->look_up(graph_[id], key, [this, id](Lookup lookup) {
      const std::lock_guard lock(mutex_);
      answers_.emplace_back(id, std::move(lookup));
      wake_.notify_one();
    });
    ++asking_;
  }

  void take_answer(StepId id, Lookup lookup) {
    const bool needed = outcome(id).state == State::pending;
    if (needed && !lookup.hit) {
      ready_.emplace(-nodes_[id].priority, id);
      return;
    }
    release_twins(id);
    if (needed) settle(id, State::cached, std::move(*lookup.hit));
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
    if (options_.shared != nullptr && step.uncached.empty() &&
        (state == State::ran || state == State::cached || result.declined)) {
      options_.shared->offer(node.key, result, state != State::cached);
    }
    if (step.trial && (state == State::failed || result.declined)) {
      const Outcome declined{State::declined, std::move(result), node.outcome.cost};
      observer_.finished(step, declined);
      return decline(id, step, declined.result.log);
    }
    node.outcome.state = state;
    node.outcome.result = std::move(result);
    count_done(id);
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
      add_nodes(id);
      await_dependencies(first);
      nodes_[*step.replaced_by].dependents.push_back(id);
      nodes_[id].unmet = 1;
    } else {
      nodes_[id].outcome.state = State::declined;
      count_done(id);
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
    const auto uses_it = [&](StepId next) { return uses(next, id); };
    if (node.outcome.state != State::pending || node.running || node.dependents.empty() ||
        std::ranges::any_of(node.dependents, uses_it)) {
      return;
    }
    node.outcome.state = State::declined;
    count_done(id);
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
    observer_.progress(done_, total_, now);
    shed_load();
    if (out_of_time()) {
      for (Running& job : running_) job.control.stop = true;
    }

    std::list<Running> ended;
    std::unique_lock lock(mutex_);
    const auto has_ended = [](const Running& job) { return job.attempt.has_value(); };
    wake_.wait_for(lock, std::chrono::milliseconds(100),
                   [&] { return !answers_.empty() || std::ranges::any_of(running_, has_ended); });
    for (auto it = running_.begin(); it != running_.end();) {
      const auto current = it++;
      if (has_ended(*current)) ended.splice(ended.end(), running_, current);
    }
    auto answers = std::exchange(answers_, {});
    asking_ -= answers.size();
    lock.unlock();
    for (Running& job : ended) conclude(job.id, std::move(*job.attempt));
    for (auto& [id, lookup] : answers) take_answer(id, std::move(lookup));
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
    if (out_of_time() && attempt.end == End::stopped) return;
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
  std::deque<StepId> put_off_;
  std::set<std::pair<double, StepId>> ready_;
  // By the key of a step that is looked up, queued or running: the equal steps that wait for it.
  std::map<std::string, std::vector<StepId>> twins_;
  std::map<std::string, std::string> failures_;
  std::set<std::string> failed_units_;
  std::map<std::string, std::deque<uint64_t>> peaks_;
  size_t done_ = 0;
  size_t total_ = 0;
  size_t asking_ = 0;  // lookups whose answer has not been taken
  size_t shared_losses_ = 0;
  int passes_ = 0;
  bool lost_input_ = false;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::pair<StepId, Lookup>> answers_;  // under the mutex
  std::list<Running> running_;  // last, so that its threads end before what they use
};

Scheduler::Scheduler(Graph& graph, StepCache& cache, const RunOptions& options, Observer& observer)
    : impl_(std::make_unique<Impl>(graph, cache, options, observer)) {}

Scheduler::~Scheduler() = default;

bool Scheduler::run() { return impl_->run(); }

void Scheduler::survey() { impl_->survey(); }

size_t Scheduler::pending(const Share& share) const { return impl_->pending(share); }

const Outcome& Scheduler::outcome(StepId step) const { return impl_->outcome(step); }

bool Scheduler::restore(const Output& output, const fs::path& to) const {
  return impl_->blobs().restore(outcome(output.step).result.outputs.at(output.index), to);
}

}  // namespace km

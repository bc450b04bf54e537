#include "engine/scheduler.hpp"

#include <ranges>
#include <set>

#include "base/locks.hpp"
#include "engine/forecast.hpp"
#include "engine/kin.hpp"
#include "engine/ready_steps.hpp"
#include "engine/shared_lookups.hpp"
#include "engine/workers.hpp"

namespace km {
namespace {

using State = Outcome::State;
using End = Attempt::End;
using Clock = std::chrono::steady_clock;

// A pass ends early only where a blob is lost, and each pass repairs one more level of the graph.
constexpr int kMaxPasses = 20;
constexpr size_t kLookAhead = 64;

struct Node {
  Outcome outcome;
  std::vector<StepId> dependents;
  size_t unmet = 0;
  std::string key;
  int tries = 0;        // that are running: one, or one here and one on the farm
  bool outrun = false;  // the try that still runs has lost to the other
  bool provided = false;
};

}  // namespace

void throw_cache_keeps_losing() {
  throw Error("the cache keeps losing results as they are made",
              "raise KERNMILL_CACHE_SIZE, or check the disk that holds KERNMILL_CACHE");
}

class Scheduler::Impl {
 public:
  Impl(Graph& graph, StepCache& cache, const RunOptions& options, Observer& observer)
      : graph_(graph),
        cache_(cache),
        options_(options),
        observer_(observer),
        history_(cache.history_dir()),
        own_(graph, options.share),
        ready_(graph, options.farm),
        workers_(cache) {
    add_nodes(std::nullopt);
  }

  ~Impl() { workers_.stop_all(); }

  void provide(StepId id, std::optional<Strings> outputs) {
    nodes_[id].provided = true;
    nodes_[id].outcome = {outputs ? State::cached : State::failed,
                          {std::move(outputs).value_or(Strings{})}};
  }

  bool run() {
    do {
      // A blob that the shared cache or the farm has lost is never relied on again, so such
      // passes end.
      const size_t lost = (options_.shared != nullptr ? options_.shared->tally().lost : 0) +
                          (options_.farm != nullptr ? options_.farm->tally().lost : 0);
      if (std::exchange(remote_losses_, lost) == lost && ++passes_ > kMaxPasses)
        throw_cache_keeps_losing();
      pass();
    } while (lost_input_ && !halted());
    observer_.progress(done_, own_.count(), {});
    history_.save();
    throw_if_interrupted();
    if (out_of_time() && pending({}) > 0 && failed_units_.empty()) throw OutOfTime();
    for (StepId id = 0; id < nodes_.size(); ++id) {
      if (own_.contains(id) && !outcome(id).ok() && outcome(id).state != State::declined)
        return false;
    }
    return true;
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
      if (outcome(id).state == State::pending &&
          (share ? share(graph_[id], own_.planned(id)) : own_.contains(id)))
        ++count;
    }
    return count;
  }

  const Outcome& outcome(StepId id) const { return nodes_.at(id).outcome; }
  const BlobStore& blobs() const { return cache_.blobs(); }

 private:
  // For the steps that the graph has gained. They take the place of `replaced`, if any.
  void add_nodes(std::optional<StepId> replaced) {
    const StepId first = nodes_.size();
    nodes_.resize(graph_.size());
    own_.extend(replaced);
    forecast_.extend(replaced);
    for (StepId id = graph_.size(); id-- > first;) {
      for (const StepId needed : graph_[id].dependencies()) nodes_[needed].dependents.push_back(id);
    }
  }

  void count_done(StepId id) { done_ += own_.contains(id) ? 1 : 0; }

  bool out_of_time() const { return options_.stop_at && Clock::now() >= *options_.stop_at; }

  bool halted() const {
    return interrupted() != 0 || out_of_time() || (!failed_units_.empty() && !options_.keep_going);
  }

  void pass() {
    reset();
    while (true) {
      for (; !unblocked_.empty() && !halted(); unblocked_.pop_front()) examine(unblocked_.front());
      while (!halted() && options_.jobs > 0 && (send_next() || start_next())) {
      }
      if (!unblocked_.empty() && !halted()) continue;
      if (!workers_.running().empty() || lookups_.open()) {
        wait();
      } else if (unblocked_ = own_.take_put_off(); unblocked_.empty() || halted()) {
        return;
      }
    }
  }

  // Keeps what an earlier pass finished, unless its output has been lost since.
  void reset() {
    const bool after_loss = std::exchange(lost_input_, false);
    done_ = 0;
    unblocked_.clear();
    ready_.clear();
    twins_.clear();
    checker_.emplace(cache_.blobs(), cache_.digests());
    for (StepId id = 0; id < nodes_.size(); ++id) {
      Node& node = nodes_[id];
      if (node.outcome.state == State::failed || node.outcome.state == State::declined ||
          (node.provided && !after_loss) ||
          (node.outcome.ok() && blobs().contains_all(node.outcome.result.outputs))) {
        count_done(id);
      } else if (node.provided) {
        throw LostProvision();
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
          graph_[id].dependencies(), [&](StepId needed) { return !outcome(needed).ok(); });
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
    for (const Mount& mount : graph_[id].paths.mounts) key += mount.hidden ? "" : mount.dir;
    return key;
  }

  std::vector<StepId> users(StepId id) const {
    std::vector<StepId> ids = nodes_[id].dependents;
    std::erase_if(ids, [&](StepId user) {
      return outcome(user).state == State::declined || graph_[user].replaced_by.value_or(id) != id;
    });
    return ids;
  }

  // Settles a step from the cache, parks it behind an equal one, or queues it.
  void examine(StepId id) {
    const Step& step = graph_[id];
    Node& node = nodes_[id];
    if (node.outcome.state != State::pending ||
        !own_.need(id, [this](StepId used) { return users(used); }) || own_.put_off(id)) {
      return;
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
      if (lookup.hit) return settle(id, State::cached, std::move(*lookup.hit), &lookup.footprint);
      node.outcome.why = lookup.miss.empty() ? explain(step, key) : lookup.miss;
      twins_[node.key];
      if (options_.shared != nullptr) return lookups_.ask(*options_.shared, id, step, key);
    }
    queue(id);
  }

  void queue(StepId id) { ready_.add(id, forecast_.priority(id)); }

  void take_answer(StepId id, Lookup lookup) {
    const bool needed = outcome(id).state == State::pending;
    if (needed && !lookup.hit) return queue(id);
    release_twins(id);
    if (needed) settle(id, State::cached, std::move(*lookup.hit), &lookup.footprint);
  }

  std::string explain(const Step& step, const StepKey& key) {
    const std::string last = history_.last_key(step);
    if (last.empty()) return "it has not run before";
    return cache_.change_since(last, step, key, *checker_);
  }

  void settle(StepId id, State state, StepResult result, const Footprint* footprint = nullptr) {
    Node& node = nodes_[id];
    const Step& step = graph_[id];
    if (state == State::failed) failures_[failure_key(id)] = result.log;
    if (options_.shared != nullptr && step.uncached.empty() &&
        (state == State::ran || state == State::cached || result.declined)) {
      options_.shared->offer(node.key, result, state != State::cached);
    }
    if (step.trial && (state == State::failed || result.declined)) {
      const Outcome declined{State::declined, std::move(result), node.outcome.cost};
      observer_.settled(step, own_.planned(id), declined, footprint);
      observer_.finished(step, declined);
      return decline(id, step, declined.result.log);
    }
    node.outcome.state = state;
    node.outcome.result = std::move(result);
    count_done(id);
    observer_.settled(step, own_.planned(id), node.outcome, footprint);
    if (state != State::skipped) observer_.finished(step, node.outcome);
    if (state == State::failed) failed_units_.insert(step.unit_id());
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
    const std::vector<StepId> needed = step.dependencies();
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
    if (node.outcome.state != State::pending || node.tries > 0 || node.dependents.empty() ||
        !users(id).empty()) {
      return;
    }
    node.outcome.state = State::declined;
    count_done(id);
    if (ready_.remove(id)) release_twins(id);
    for (const StepId needed : graph_[id].dependencies()) drop_if_unneeded(needed);
  }

  // Steps that waited for an equal one look in the cache again.
  void release_twins(StepId id) {
    if (!graph_[id].uncached.empty()) return;
    const auto twins = twins_.extract(nodes_[id].key);
    unblocked_.insert(unblocked_.end(), twins.mapped().begin(), twins.mapped().end());
  }

  bool send_next() {
    const std::optional<StepId> id = ready_.take_for_farm(workers_.count(true));
    if (id && !skip_after_failure(*id)) start(*id, true);
    return id.has_value();
  }

  bool start_next() {
    if (workers_.count(false) >= options_.jobs) return false;
    const std::vector<StepId> next = ready_.next_for_here(kLookAhead);
    if (next.empty()) return race_the_farm();
    std::vector<Demand> waiting;
    for (const StepId id : next) waiting.push_back(forecast_.demand(id));
    std::vector<Demand> active;
    for (const auto& job : workers_.running()) {
      if (job.remote) continue;
      active.push_back(forecast_.demand(job.id));
      active.back().memory = std::max(active.back().memory, job.control.memory.load());
    }
    const auto chosen = admit(waiting, active, options_.jobs, options_.memory);
    if (!chosen) return false;
    const StepId id = next[*chosen];
    ready_.remove(id);
    const bool rival = nodes_[id].tries > 0;
    if (rival || !(skip_after_failure(id) || kin_.holds(id, graph_[id], input_digests(graph_[id]))))
      start(id, false);
    return true;
  }

  // The latest that was sent, since the farm will get to that one last.
  bool race_the_farm() {
    for (const auto& job : workers_.running() | std::views::reverse) {
      const Node& node = nodes_[job.id];
      if (!job.remote || node.tries > 1 || node.outrun ||
          !ready_.is_overdue(job.started, job.control.taken_up, forecast_.seconds(job.id)))
        continue;
      if (!options_.runner->has_room()) return false;
      ready_.add_for_here(job.id, forecast_.priority(job.id));
      return true;
    }
    return false;
  }

  bool skip_after_failure(StepId id) {
    if (!failed_units_.contains(graph_[id].unit_id())) return false;
    release_twins(id);
    settle(id, State::skipped, {});
    return true;
  }

  void release_kin(StepId id, const Attempt& attempt) {
    for (const StepId other : kin_.release(id, attempt)) {
      if (outcome(other).state == State::pending) {
        queue(other);
      } else {
        release_twins(other);
      }
    }
  }

  void start(StepId id, bool remote) {
    if (!scratch_) scratch_.emplace(cache_.scratch_parent());
    const Strings inputs = input_digests(graph_[id]);
    const uint64_t memory =
        forecast_.demand(id).alone ? options_.memory : forecast_.demand(id).memory;
    const bool rival = nodes_[id].tries++ > 0;
    workers_.start(id, {graph_[id], make_key(graph_[id], inputs), inputs,
                        scratch_->path() / fmt::format("{}{}", id, remote ? "-farm" : ""),
                        remote ? *options_.farm : *options_.runner, memory, remote, rival});
  }

  void wait() {
    std::vector<Activity> now;
    for (const auto& job : workers_.running()) {
      const std::chrono::duration<double> elapsed = Clock::now() - job.started;
      now.push_back({&graph_[job.id], {elapsed.count(), job.control.memory}, job.remote});
    }
    observer_.progress(done_, own_.count(), now);
    workers_.shed_load(options_.memory);
    if (out_of_time()) workers_.stop_all();
    // The farm's queue may be long, and no core here would step in any more.
    if (halted()) workers_.stop([](const auto& job) { return job.remote; });
    for (auto& [id, attempt] : workers_.wait()) conclude(id, std::move(attempt));
    for (auto& [id, lookup] : lookups_.take()) take_answer(id, std::move(lookup));
  }

  // False if the step's other try has decided it, or is left to.
  bool counts(StepId id, const Attempt& attempt) {
    Node& node = nodes_[id];
    --node.tries;
    if (std::exchange(node.outrun, false)) return false;
    if (attempt.end == End::came_back) node.outcome.came_back = attempt.result.log;
    if (attempt.remote && node.tries > 0 && attempt.end != End::ran) return false;
    ready_.remove(id);
    return true;
  }

  void conclude(StepId id, Attempt attempt) {
    Node& node = nodes_[id];
    release_kin(id, attempt);
    if (!counts(id, attempt)) return;
    node.outcome.cost = attempt.cost;
    node.outcome.remote = attempt.remote && attempt.end == End::ran;
    if (interrupted() != 0 && attempt.end != End::ran) return;
    if ((out_of_time() || attempt.remote) && attempt.end == End::stopped) return;
    if (attempt.end == End::came_back) return ready_.add_for_here(id, forecast_.priority(id));
    if (attempt.end == End::stopped ||
        (attempt.end == End::out_of_memory && !forecast_.demand(id).alone)) {
      forecast_.note_cut_short(id, attempt);
      observer_.retrying(graph_[id], forecast_.demand(id).alone
                                         ? "it ran out of memory, and will run alone"
                                         : "memory is short, so it will start again later");
      return ready_.add_for_here(id, forecast_.priority(id));
    }
    node.outrun = node.tries > 0;
    if (node.outrun) workers_.stop([&](const auto& job) { return job.id == id; });
    if (attempt.remote || node.outrun) ready_.note_finish(attempt.remote, node.outrun);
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
    if (attempt.only_probed) node.outcome.why += "; a probe spared the rest of its work";
    if (attempt.end == End::ran && !attempt.only_probed) forecast_.note_run(id, attempt);
    if (!attempt.untracked.empty()) node.outcome.why = attempt.untracked;
    settle(id,
           attempt.end == End::ran      ? State::ran
           : attempt.end == End::cached ? State::cached
                                        : State::failed,
           std::move(attempt.result), attempt.footprint ? &*attempt.footprint : nullptr);
  }

  Graph& graph_;
  StepCache& cache_;
  RunOptions options_;
  Observer& observer_;
  History history_;
  Forecast forecast_{graph_, history_};
  OwnSteps own_;
  ReadySteps ready_;
  std::deque<Node> nodes_;
  std::optional<FootprintChecker> checker_;
  std::optional<ScratchDir> scratch_;

  std::deque<StepId> unblocked_;
  // By the key of a step that is looked up, queued or running: the equal steps that wait for it.
  std::map<std::string, std::vector<StepId>> twins_;
  KinQueue kin_;
  std::map<std::string, std::string> failures_;
  std::set<std::string> failed_units_;
  size_t done_ = 0;
  size_t remote_losses_ = 0;
  int passes_ = 0;
  bool lost_input_ = false;

  // Last, so that their threads are done before what they use is gone.
  Workers workers_;
  SharedLookups lookups_{[this] { workers_.wake(); }};
};

Scheduler::Scheduler(Graph& graph, StepCache& cache, const RunOptions& options, Observer& observer)
    : impl_(std::make_unique<Impl>(graph, cache, options, observer)) {}

Scheduler::~Scheduler() = default;

void Scheduler::provide(StepId step, std::optional<Strings> outputs) {
  impl_->provide(step, std::move(outputs));
}

bool Scheduler::run() { return impl_->run(); }

void Scheduler::survey() { impl_->survey(); }

size_t Scheduler::pending(const Share& share) const { return impl_->pending(share); }

const Outcome& Scheduler::outcome(StepId step) const { return impl_->outcome(step); }

bool Scheduler::restore(const Output& output, const fs::path& to) const {
  return impl_->blobs().restore(outcome(output.step).result.outputs.at(output.index), to);
}

}  // namespace km

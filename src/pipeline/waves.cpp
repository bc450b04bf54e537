#include "pipeline/waves.hpp"

#include "base/locks.hpp"
#include "pipeline/signatures.hpp"
#include "plan/sharing.hpp"

namespace km {
namespace {

// What a unit's steps add to the report, as a summary's notes. The cell is left out.
Fields notes_of(const CompileNotes& all) {
  Fields notes;
  for (const Fallback& fallback : all.fallbacks) {
    append(notes, {{"unit", fallback.unit},
                   {"shortcut", fallback.shortcut},
                   {"arch", fallback.arch},
                   {"reason", fallback.logged}});
  }
  for (const std::string& message : all.messages) notes.push_back({"message", message});
  return notes;
}

void report_notes(const Fields& notes, const Step& like, BuildGraph& build) {
  Fallback fallback;
  for (const auto& [label, value] : notes) {
    if (label == "message") append_new(build.notes.messages, {value});
    if (label == "unit") fallback.unit = value;
    if (label == "shortcut") fallback.shortcut = value;
    if (label == "arch") fallback.arch = value;
    if (label != "reason") continue;
    fallback.logged = value;
    build.notes.fallbacks.push_back(placed_in(like, fallback));
  }
}

// A goal whose units are being compiled.
struct OpenBinary {
  OpenBinary(const Goal& of, size_t at, FootprintChecker& checker)
      : goal(of),
        index(at),
        like(new_step(of, "", "")),
        signatures(of),
        draft(like, checker),
        objects(of.binary.units.size()),
        left(objects.size()) {}

  const Goal& goal;
  size_t index;
  Step like;
  Signatures signatures;
  SummaryDraft draft;
  Strings objects;
  Fields notes;
  size_t left;  // units
};

struct WaveUnit {
  WaveUnit(std::shared_ptr<OpenBinary> of, size_t at, FootprintChecker& checker)
      : binary(std::move(of)), index(at), draft(binary->like, checker) {}

  std::shared_ptr<OpenBinary> binary;
  size_t index;
  SummaryDraft draft;
  CompileNotes notes;

  const Unit& unit() const { return binary->goal.binary.units[index]; }
};

}  // namespace

class Waves::Impl : public Observer {
 public:
  Impl(const std::vector<Goal>& goals, StepCache& cache, RunOptions limits,
       const WaveOptions& options, Progress& progress)
      : goals_(goals),
        cache_(cache),
        limits_(std::move(limits)),
        options_(options),
        progress_(progress),
        checker_(cache.blobs(), cache.digests()),
        objects_(goals.size()),
        units_left_(count_units(goals)) {
    if (options.plan == nullptr) return;
    options_.summaries = false;
    limits_.share = [this](const Step& step, StepId planned) {
      const WaveUnit& unit = unit_of(planned);
      return options_.plan->shard_of(step, unit.binary->index, unit.index) == options_.shard;
    };
  }

  bool run(BuildGraph& build) {
    build_ = &build;
    for (size_t t = 0; t < goals_.size() && going(); ++t) {
      if (compiles_units(goals_, t)) add_binary(t);
    }
    if (going()) run_wave();
    // Several binaries of a variant may compile one source.
    std::unordered_set<std::string> known;
    std::erase_if(build.notes.fallbacks, [&](const Fallback& some) {
      return !known
                  .insert(join(
                      {some.project, some.cell, some.unit, some.shortcut, some.arch, some.reason},
                      "\n"))
                  .second;
    });
    return sound_;
  }

  const std::optional<Strings>& objects(size_t goal) const { return objects_[goal]; }
  size_t steps_left() const { return units_left_ + steps_cut_; }

  void settled(const Step& step, StepId planned, const Outcome& outcome,
               const Footprint* footprint) override {
    if (options_.summaries) unit_of(planned).draft.add(step, outcome, footprint);
  }
  void finished(const Step& step, const Outcome& outcome) override {
    progress_.finished(step, outcome);
  }
  void retrying(const Step& step, std::string_view reason) override {
    progress_.retrying(step, reason);
  }
  void progress(size_t done, size_t total, const std::vector<Activity>& now) override {
    progress_.progress(steps_before_ + done, steps_before_ + total, now);
  }

 private:
  bool going() const { return sound_ || limits_.keep_going; }

  // A unit's object is made by the last of its steps.
  WaveUnit& unit_of(StepId planned) {
    return wave_[std::ranges::lower_bound(made_, planned, {}, &Output::step) - made_.begin()];
  }

  const fs::path& scratch() {
    if (!scratch_) scratch_.emplace(cache_.scratch_parent());
    return scratch_->path();
  }

  std::optional<Summary> recall(const std::string& signature, const OpenBinary& binary,
                                bool with_outputs) {
    throw_if_interrupted();
    std::optional<Summary> summary =
        find_summary(cache_, signature, binary.like, checker_, with_outputs);
    if (summary) progress_.summarized(binary.like, *summary);
    return summary;
  }

  void add_binary(size_t t) {
    const auto binary = std::make_shared<OpenBinary>(goals_[t], t, checker_);
    const std::vector<Unit>& units = binary->goal.binary.units;
    if (auto all = options_.summaries
                       ? recall(binary->signatures.of_all(), *binary, options_.check_objects)
                       : std::nullopt) {
      report_notes(all->notes, binary->like, *build_);
      objects_[t] = std::move(all->outputs);
      units_left_ -= units.size();
      return;
    }
    for (size_t u = 0; u < units.size() && going(); ++u) {
      if (u % options_.units == 0) checker_.forget_names();
      if (options_.plan != nullptr && !options_.plan->has_part(t, u, options_.shard)) {
        --units_left_;
      } else if (const auto summary = options_.summaries
                                          ? recall(binary->signatures.of(units[u]), *binary, true)
                                          : std::nullopt) {
        --units_left_;
        report_notes(summary->notes, binary->like, *build_);
        take(*binary, u, summary->outputs.at(0), summary);
      } else {
        wave_.emplace_back(binary, u, checker_);
        if (wave_.size() >= options_.units) run_wave();
      }
    }
  }

  void take(OpenBinary& binary, size_t unit, const std::string& object,
            const std::optional<Summary>& summary) {
    binary.objects[unit] = object;
    if (summary) {
      binary.draft.add(*summary);
      append(binary.notes, summary->notes);
    } else {
      binary.draft.spoil();
    }
    if (--binary.left > 0) return;
    objects_[binary.index] = binary.objects;
    if (const auto all = binary.draft.finish(binary.objects, binary.notes, scratch()))
      store_summary(cache_, binary.signatures.of_all(), *all, true);
  }

  void run_wave() {
    if (wave_.empty()) return;
    const auto includes_framework = framework_forecast();
    std::vector<Compile> compiles;
    compiles.reserve(wave_.size());
    for (WaveUnit& unit : wave_)
      compiles.push_back(
          compile_of(unit.binary->goal, unit.unit(), includes_framework, unit.notes));
    Graph graph;
    made_ = add_compiles(graph, std::exchange(compiles, {}), cache_, limits_);
    units_left_ -= wave_.size();
    Scheduler scheduler(graph, cache_, limits_, *this);
    try {
      sound_ = scheduler.run() && sound_;
    } catch (const OutOfTime&) {
      steps_cut_ = scheduler.pending();
      throw;
    }
    for (size_t i = 0; i < wave_.size(); ++i) {
      WaveUnit& unit = wave_[i];
      const Fields notes = notes_of(unit.notes);
      report_notes(notes, unit.binary->like, *build_);
      const Outcome& last = scheduler.outcome(made_[i].step);
      if (!last.ok() || options_.plan != nullptr) continue;
      const std::string& object = last.result.outputs.at(made_[i].index);
      const auto summary =
          options_.summaries ? unit.draft.finish({object}, notes, scratch()) : std::nullopt;
      if (summary) store_summary(cache_, unit.binary->signatures.of(unit.unit()), *summary, false);
      take(*unit.binary, unit.index, object, summary);
    }
    steps_before_ += graph.size();
    wave_.clear();
    checker_.forget_names();
  }

  const std::vector<Goal>& goals_;
  StepCache& cache_;
  RunOptions limits_;
  WaveOptions options_;
  Progress& progress_;
  FootprintChecker checker_;  // one look at the disk for every summary
  std::optional<ScratchDir> scratch_;
  BuildGraph* build_ = nullptr;
  std::vector<std::optional<Strings>> objects_;
  std::deque<WaveUnit> wave_;
  std::vector<Output> made_;  // for each of the wave
  size_t units_left_;         // that are neither done nor in a graph
  size_t steps_cut_ = 0;
  size_t steps_before_ = 0;
  bool sound_ = true;
};

bool wants_waves(const std::vector<Goal>& goals, const WaveOptions& options) {
  return count_units(goals) > options.units / 5;
}

Waves::Waves(const std::vector<Goal>& goals, StepCache& cache, const RunOptions& limits,
             const WaveOptions& options, Progress& progress)
    : impl_(std::make_unique<Impl>(goals, cache, limits, options, progress)) {}

Waves::~Waves() = default;

bool Waves::run(BuildGraph& build) { return impl_->run(build); }

std::optional<Strings> Waves::objects(size_t goal) const { return impl_->objects(goal); }

size_t Waves::steps_left() const { return impl_->steps_left(); }

}  // namespace km

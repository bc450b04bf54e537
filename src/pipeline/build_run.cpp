// A build prepares its goals, and then runs their steps in one of two ways. Most builds are one
// graph. A large one compiles in waves, and then links in a graph of its own. A shard stops after
// its share of the steps; with Slurm, the shards run first and this process does what they left.
//
// The cache may drop a result at any time. So delivery reads binaries only as it writes them, and a
// lost one sends the build round again, which remakes just that.
#include "pipeline/build_run.hpp"

#include "base/command_log.hpp"
#include "base/console.hpp"
#include "base/error.hpp"
#include "base/locks.hpp"
#include "base/user_files.hpp"
#include "engine/admission.hpp"
#include "pipeline/advice.hpp"
#include "pipeline/backing.hpp"
#include "pipeline/compile_database.hpp"
#include "pipeline/deadline.hpp"
#include "pipeline/generating.hpp"
#include "pipeline/goals.hpp"
#include "pipeline/library_names.hpp"
#include "pipeline/settings.hpp"
#include "pipeline/shard_report.hpp"
#include "pipeline/side_files.hpp"
#include "pipeline/slurm_shards.hpp"
#include "pipeline/verification.hpp"
#include "pipeline/waves.hpp"

namespace km {
namespace {

// The cache has dropped it, so the next pass remakes it.
struct LostBinary : std::exception {};

RunOptions run_options(const BuildOptions& options) {
  RunOptions run{.jobs = job_count(options.jobs), .keep_going = options.keep_going};
  run.memory =
      options.memory.empty() ? usual_memory_budget() : size_setting(options.memory, "--memory");
  return run;
}

WaveOptions wave_options(const Machines& machines) {
  // A summary would keep its steps from a shared cache that lacks them.
  WaveOptions waves{.summaries = !machines.shared.takes_results()};
  if (const std::string text = get_env("KERNMILL_WAVE_UNITS"); !text.empty()) {
    waves.units = parse_number(trim(text)).value_or(0);
    if (waves.units == 0) {
      throw InputError(fmt::format("KERNMILL_WAVE_UNITS cannot be \"{}\"", text),
                       "set a number above 0, or unset it");
    }
  }
  return waves;
}

class Build {
 public:
  Build(std::list<PlannedProject>& projects, const CellOptions& options, const Machines& machines,
        RunOptions limits, Timings::Start start)
      : projects_(projects),
        options_(options),
        machines_(machines),
        run_(std::move(limits)),
        wave_options_(wave_options(machines)),
        cache_(cache_dir()),
        backing_(cache_, machines.shared, farm::Contact::at_once, run_),
        progress_(options.build.explain, [this](const Step& step, std::string_view log) {
          return advice_for(goals_.all, step, log);
        }) {
    if (!options.build.timings.empty())
      timings_.emplace(options.build, projects_, progress_, start);
    progress_.show(run_.farm);
    run_.stop_at = machines.stop_at;
  }

  // True if every cell was delivered, or for a shard if every step of its own succeeded.
  bool run(const char* command, const Deliver& deliver) {
    prepare();
    // These look at all steps together.
    const bool one_graph = timings_ || machines_.slurm || !options_.build.verify.empty();
    if (!one_graph && wants_waves(goals_.all, wave_options_)) return run_in_waves(deliver);
    make_one_graph();
    if (machines_.shard) return scheduler_->run();
    if (machines_.slurm) {
      slurm_ = run_on_slurm({command, projects_.front().project.root, *plan_, *scheduler_},
                            options_, machines_, [&] { finish_uploads(); });
      if (!slurm_.go_on) {
        delivery_ = deliver(built_cells(*scheduler_, false), cache_.digests());
        return false;
      }
    }
    return run_and_deliver(deliver);
  }

  void finish_uploads() { backing_.finish(); }

  const std::vector<BuiltVariant>& variants() const { return delivery_.variants; }
  Tally total() const { return progress_.total(); }
  // Nothing before there is a graph.
  std::optional<size_t> steps_left() const {
    if (scheduler_) return scheduler_->pending();
    return waves_ ? std::optional(waves_->steps_left()) : std::nullopt;
  }
  const SharedCache* shared() const { return backing_.shared(); }
  const Farm* farm() const { return backing_.farm(); }
  StepCache& cache() { return cache_; }
  void write_timings(const char* result) const {
    if (timings_ && scheduler_) timings_->write(graph_, run_, result);
  }

  void print_findings() const {
    const bool explain = options_.build.explain;
    if (total().ran > 0 || explain) print_fallbacks(graph_.notes.fallbacks, explain);
    if (verification_) console::print(verification_->summary());
    if (slurm_.verify) {
      console::print(fmt::format("verified {} on the shards",
                                 count_of(slurm_.verify.find("units").integer(), "unit")));
    }
  }

  Value report(bool complete) const {
    Value report = build_report(delivery_.variants, graph_, progress_);
    report.set("left_out", left_out_json(projects_));
    for (const Value& entry : delivery_.report.entries()) report.set(entry.key(), entry);
    if (verification_) report.set("verify", verification_->report());
    if (slurm_.verify) report.set("verify", slurm_.verify);
    if (timings_) report.set("timings", timings_->paths());
    if (shared()) report.set("shared_cache", shared_cache_json(*shared()));
    if (farm()) report.set("remote", farm_json(*farm(), total()));
    if (slurm_.report) report.set("slurm", slurm_.report);
    if (machines_.shard && plan_)
      report.set("shard", shard_json(*machines_.shard, *plan_, complete));
    return report;
  }

 private:
  void prepare() {
    const BuildOptions& build = options_.build;
    generate_sources(projects_, options_, cache_, run_, progress_);
    goals_ = prepare_goals(projects_, options_.matrix, build, cache_.digests());
    check_library_names(goals_.all);
    if (build.verbose) log_unit_commands(goals_.all);
    // First, so that an editor has it while the sources do not compile yet.
    if (options_.matrix.local && build.out.empty() && may_write_databases(projects_))
      write_compile_databases(goals_.all);
    const bool verify = !build.verify.empty();
    if (machines_.slurm) plan_.emplace(goals_.all, machines_.slurm_shards, verify);
    if (const auto& shard = machines_.shard) {
      say_shard_begins(*shard, plan_.emplace(goals_.all, shard->count, verify));
    }
  }

  void make_one_graph() {
    make_build_graph(graph_, goals_.all, cache_, run_);
    const std::string& verify = options_.build.verify;
    // On Slurm it is the shards that verify.
    if (!verify.empty() && !machines_.slurm)
      verification_.emplace(verify, goals_.all, graph_, cache_);
    print_graph_warnings(graph_);
    if (plan_) plan_->place(graph_);
    if (machines_.shard) run_.share = plan_->share(machines_.shard->index - 1);
    scheduler_.emplace(graph_.steps, cache_, run_, timings_ ? timings_->observer() : progress_);
  }

  // The units first, and then a graph of the links.
  bool run_in_waves(const Deliver& deliver) {
    constexpr int kTries = 5;
    if (machines_.shard) {
      wave_options_.plan = &*plan_;
      wave_options_.shard = machines_.shard->index - 1;
    }
    for (int tries = 0; tries < kTries; ++tries) {
      scheduler_.reset();
      graph_ = {};
      waves_.emplace(goals_.all, cache_, run_, wave_options_, progress_);
      const bool compiled = waves_->run(graph_);
      if (tries == 0) print_graph_warnings(graph_);
      if (machines_.shard) return compiled;
      make_link_graph(graph_, goals_.all, cache_.digests());
      scheduler_.emplace(graph_.steps, cache_, run_, progress_);
      for (size_t t = 0; t < goals_.all.size(); ++t) {
        if (graph_.objects[t].empty()) continue;
        scheduler_->provide(graph_.objects[t][0].step,
                            compiled || run_.keep_going ? waves_->objects(t) : std::nullopt);
      }
      try {
        return run_and_deliver(deliver);
      } catch (const LostProvision&) {
        wave_options_.check_objects = true;  // One was evicted or damaged.
      }
    }
    throw_cache_keeps_losing();
  }

  bool run_and_deliver(const Deliver& deliver) {
    while (true) {
      const bool complete = scheduler_->run();
      if (complete && verification_) verification_->require_code();
      try {
        delivery_ =
            deliver(built_cells(*scheduler_, complete || run_.keep_going), cache_.digests());
      } catch (const LostBinary&) {
        drop_damaged_binaries();
        continue;  // The scheduler bounds the retries.
      }
      return complete && std::ranges::all_of(delivery_.variants, &BuiltVariant::written);
    }
  }

  // So that one more pass remakes them all.
  void drop_damaged_binaries() {
    Strings digests;
    for (const auto& linked : graph_.libraries) {
      if (!linked) continue;
      const Outcome& link = scheduler_->outcome(linked->library.step);
      if (link.ok()) digests.push_back(link.result.outputs[linked->library.index]);
    }
    cache_.blobs().prefetch(digests);
    for (const std::string& digest : digests) cache_.blobs().check(digest);
  }

  std::vector<BuiltCell> built_cells(const Scheduler& scheduler, bool wanted) const {
    std::vector<BuiltCell> cells;
    for (size_t i = 0; i < goals_.all.size(); ++i) {
      const Goal& goal = goals_.all[i];
      const Cell& cell = goal.cell;
      if (!cell.compiled() || &goal.binary == cell.binaries.data()) {
        cells.push_back({&goal, &goals_.identities.at(cell.project), {}, wanted});
      }
      const auto& linked = graph_.libraries[i];
      if (!linked) continue;
      BuiltCell& built = cells.back();
      built.ready = built.ready && scheduler.outcome(linked->check).ok() &&
                    (!verification_ || verification_->passed(*linked, scheduler));
      if (!built.ready) continue;
      const Output library = linked->library;
      built.binaries.push_back({&goal,
                                {scheduler.outcome(library.step).result.outputs[library.index],
                                 [&scheduler, library](const fs::path& to) {
                                   if (!scheduler.restore(library, to)) throw LostBinary();
                                 }}});
    }
    return cells;
  }

  std::list<PlannedProject>& projects_;
  const CellOptions& options_;
  const Machines& machines_;
  RunOptions run_;
  WaveOptions wave_options_;
  StepCache cache_;
  Backing backing_;
  Progress progress_;
  std::optional<Timings> timings_;
  Goals goals_;
  BuildGraph graph_;
  std::optional<Verification> verification_;
  std::optional<ShardPlan> plan_;
  std::optional<Waves> waves_;
  std::optional<Scheduler> scheduler_;
  SlurmResult slurm_;
  Delivery delivery_;
};

struct Ending {
  bool complete = false;
  bool late = false;  // the deadline cut it short
};

// Uploads included.
Ending run_in_time(Build& build, const Machines& machines, const char* command,
                   const Deliver& deliver) {
  const Alarm alarm(machines.deadline);
  Ending ending;
  try {
    ending.complete = build.run(command, deliver);
  } catch (const OutOfTime&) {
    ending.late = true;
  } catch (const std::exception&) {
    ending.late = alarm.rang();
    if (!ending.late) {
      build.finish_uploads();
      build.write_timings(interrupted() != 0 ? "interrupted" : "failed");
      throw;
    }
  }
  build.finish_uploads();
  const bool signalled = interrupted() != 0;
  if (signalled && !alarm.rang()) throw Interrupted();
  // A shard is there for what it uploads.
  const bool cut = signalled && build.shared() && build.shared()->tally().unstored > 0;
  return machines.shard && ending.complete && cut ? Ending{.late = true} : ending;
}

}  // namespace

BuildRun::BuildRun(CellOptions options, Product product)
    : options_(std::move(options)),
      product_(product),
      machines_(parse_machines(options_, start_)),
      cache_limit_(cache_limit()) {
  if (options_.build.verbose) show_commands();
  check_timings_usage(options_.matrix, options_.build);
  projects_ = plan_projects(options_.matrix, product);
  claim_report(options_.build, projects_);
  for (const PlannedProject& planned : projects_) sweep_project(planned.project.root);
  limits_ = run_options(options_.build);
  require_cells(projects_);
  require_targets(projects_, options_.matrix.strict);
  tell_of_variables(projects_);
}

int BuildRun::run(const char* noun, const Deliver& deliver) {
  const auto& [matrix, options] = options_;
  Build build(projects_, options_, machines_, limits_, start_);
  const auto [complete, late] =
      run_in_time(build, machines_, product_ == Product::hub ? "build" : "wheel", deliver);
  console::status({});
  const Tally total = build.total();
  ScratchDir::sweep(build.cache().scratch_parent());
  const bool grew = total.ran > 0 || (build.shared() && build.shared()->tally().downloaded > 0);
  if (grew || (!get_env("KERNMILL_CACHE_SIZE").empty() && !build.cache().trimmed_to(cache_limit_)))
    build.cache().trim(cache_limit_);
  build.write_timings(complete ? "built" : late ? "interrupted" : "failed");

  if (matrix.json || !options.report.empty()) {
    Value document = build.report(complete);
    if (machines_.deadline) document.set("deadline", deadline_json(late, build.steps_left()));
    const std::string report = to_json(document);
    if (!options.report.empty()) save_file(options.report, report);
    if (matrix.json) print(report);
  }
  // Several cells may give one wheel.
  Strings written;
  size_t failed = 0;
  for (const BuiltVariant& variant : build.variants()) {
    if (variant.written) append_new(written, {display_path(variant.path)});
    failed += variant.written ? 0 : 1;
  }
  if (!matrix.json && options.print_paths && !written.empty()) print(join(written, "\n"));
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  const std::string work =
      fmt::format("{} ran, {} cached or shared", count_of(total.ran, "step"), total.cached);
  if (build.shared()) print_shared_cache(*build.shared());
  if (build.farm()) console::print(farm_summary(total.remote, total.ran, build.farm()->tally()));
  if (late) {
    say_out_of_time(total.ran, build.steps_left());
    return 1;
  }
  if (complete) build.print_findings();
  if (machines_.shard) {
    say_shard_ended(machines_, complete, elapsed.count(), work);
    return complete ? 0 : 1;
  }
  if (complete) {
    console::print(fmt::format("built {} in {:.1f} s: {}", count_of(written.size(), noun),
                               elapsed.count(), work));
    return 0;
  }
  const size_t all = written.size() + failed;
  console::error(
      fmt::format("{} of {} not built ({})", failed, count_of(all, noun), work),
      options.keep_going || all == 1
          ? "their earlier output is untouched, and finished steps are kept"
          : fmt::format("the output folder is untouched; --keep-going writes the {}s that do build",
                        noun));
  return 1;
}

FileSet hub_files(const BuiltCell& built, Lineage lineage, FileDigests& digests, bool for_wheel) {
  const Cell& cell = built.cell();
  VariantSpec spec{*cell.project, *built.identity, cell.variant, built.goal->binary.archs()};
  spec.lineage = std::move(lineage);
  spec.zipped = cell.project->zipped && !for_wheel;
  FileSet files;
  if (cell.compiled()) {
    files[built.goal->library_name()] = built.binaries[0].file;
    for (const Tree& tree : built.goal->toolchain.trees()) {
      append_new(spec.toolchains, {tree.seal.empty() ? tree.name : tree.name + "@" + tree.seal});
    }
  }
  return variant_files(spec, std::move(files), digests);
}

}  // namespace km

#include "cli/build_run.hpp"

#include "base/console.hpp"
#include "base/error.hpp"
#include "base/machine.hpp"
#include "cli/deadline.hpp"
#include "cli/settings.hpp"
#include "cli/slurm_shards.hpp"
#include "cli/targets.hpp"
#include "cli/verification.hpp"
#include "compile/compile_database.hpp"
#include "compile/shards.hpp"
#include "engine/remote_place.hpp"

namespace km::cli {
namespace {

// The cache has dropped it, so the next pass remakes it.
struct LostBinary : std::exception {};

RunOptions run_options(const BuildOptions& options) {
  RunOptions run{.jobs = options.jobs, .keep_going = options.keep_going};
  if (const std::string text = get_env("MAX_JOBS"); run.jobs == 0 && !text.empty()) {
    run.jobs = std::min<uint64_t>(parse_number(trim(text)).value_or(0), 4096);
    if (run.jobs == 0) {
      throw InputError(fmt::format("MAX_JOBS cannot be \"{}\"", text),
                       "set a number above 0, or unset it");
    }
  }
  if (run.jobs == 0) run.jobs = available_cpus();
  // The reserve is for us, for the page cache, and for growth between two samples.
  run.memory = options.memory.empty() ? available_memory() / 100 * 85
                                      : size_setting(options.memory, "--memory");
  return run;
}

class Build {
 public:
  Build(const std::list<PlannedProject>& projects, const CellOptions& options,
        const Machines& machines, RunOptions limits, Timings::Start start)
      : projects_(projects),
        options_(options),
        machines_(machines),
        run_(std::move(limits)),
        cache_(cache_dir()),
        progress_(options.build.explain) {
    if (!options.build.timings.empty())
      timings_.emplace(options.build, projects_, progress_, start);
    if (const auto& [location, read_only] = machines.shared; !location.empty()) {
      run_.shared = &shared_.emplace(cache_, open_remote(location, read_only), read_only);
    }
    run_.stop_at = machines.stop_at;
  }

  // True if every cell was delivered, or for a shard if every step of its own succeeded.
  bool run(const char* command, const Deliver& deliver) {
    prepare();
    Scheduler& scheduler = *scheduler_;
    if (machines_.shard) return scheduler.run();
    if (machines_.slurm && !run_shards_on_slurm(command)) {
      delivery_ = deliver(built_cells(scheduler, false), cache_.digests());
      return false;
    }
    while (true) {
      const bool complete = scheduler.run();
      if (complete && verification_) verification_->require_code();
      try {
        delivery_ = deliver(built_cells(scheduler, complete || run_.keep_going), cache_.digests());
      } catch (const LostBinary&) {
        drop_damaged_binaries();
        continue;  // The scheduler bounds the retries.
      }
      return complete && std::ranges::all_of(delivery_.variants, &BuiltVariant::written);
    }
  }

  void finish_uploads() {
    if (shared_) shared_->finish();
  }

  const std::vector<BuiltVariant>& variants() const { return delivery_.variants; }
  Tally total() const { return progress_.total(); }
  // Nothing before there is a graph.
  std::optional<size_t> steps_left() const {
    return scheduler_ ? std::optional(scheduler_->pending()) : std::nullopt;
  }
  const std::optional<SharedCache>& shared() const { return shared_; }
  StepCache& cache() { return cache_; }
  void write_timings(const char* result) const {
    if (timings_ && scheduler_) timings_->write(graph_, run_, result);
  }

  void print_findings() const {
    const bool explain = options_.build.explain;
    if (total().ran > 0 || explain) print_fallbacks(graph_.fallbacks, explain);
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
    if (shared_) report.set("shared_cache", shared_cache_json(*shared_));
    if (slurm_.report) report.set("slurm", slurm_.report);
    if (const auto& shard = machines_.shard; shard && plan_) {
      report.set("shard", Value::table()
                              .set("index", size_t{shard->index})
                              .set("count", size_t{shard->count})
                              .set("done", complete)
                              .set("plan", plan_->digest())
                              .set("sources", plan_->sources(shard->index - 1)));
    }
    return report;
  }

 private:
  void prepare() {
    const BuildOptions& build = options_.build;
    targets_ = prepare_targets(projects_, options_.matrix, build, cache_.digests());
    // First, so that an editor has it while the sources do not compile yet.
    if (options_.matrix.local && build.out.empty()) write_compile_databases(targets_.all);
    make_build_graph(graph_, targets_.all, cache_, run_);
    const bool verify = !build.verify.empty();
    // On Slurm it is the shards that verify.
    if (verify && !machines_.slurm) verification_.emplace(build.verify, targets_.all, graph_);
    Strings messages = graph_.messages;
    for (const Fallback& fallback : graph_.fallbacks) {
      if (fallback.shortcut != "sharing") continue;
      append_new(messages, {fmt::format("{} is compiled whole, and not cached: {}", fallback.unit,
                                        fallback.reason)});
    }
    for (const std::string& message : messages) console::warning(message);

    if (machines_.slurm) plan_.emplace(targets_.all, graph_, machines_.slurm_shards, verify);
    if (const auto& shard = machines_.shard) {
      plan_.emplace(targets_.all, graph_, shard->count, verify);
      run_.share = plan_->share(shard->index - 1);
      console::print(fmt::format("shard {}/{} of plan {}: {}, about {:.0f}% of the work",
                                 shard->index, shard->count, plan_->digest(),
                                 count_of(plan_->sources(shard->index - 1).size(), "source"),
                                 100 * plan_->fraction(shard->index - 1)));
    }
    scheduler_.emplace(graph_.steps, cache_, run_, timings_ ? timings_->observer() : progress_);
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

  // True if the build is to go on here.
  bool run_shards_on_slurm(const char* command) {
    const bool verify = !options_.build.verify.empty();
    scheduler_->survey();
    // The nodes are to find what only this machine has.
    finish_uploads();
    SlurmPlan plan{command, projects_.front().project.root, {}, plan_->digest()};
    for (unsigned shard = 0; shard < machines_.slurm_shards; ++shard) {
      if (verify ? !plan_->sources(shard).empty() : scheduler_->pending(plan_->share(shard)) > 0)
        plan.shards.push_back(shard + 1);
    }
    slurm_ = run_on_slurm(plan, options_, machines_);
    if (!slurm_.complete) return run_.keep_going && !verify;
    if (verify) {
      Verification::require_code(slurm_.verify.find("kernels").integer() +
                                 slurm_.verify.find("functions").integer());
    }
    return true;
  }

  std::vector<BuiltCell> built_cells(const Scheduler& scheduler, bool wanted) const {
    std::vector<BuiltCell> cells;
    for (size_t i = 0; i < targets_.all.size(); ++i) {
      const Target& target = targets_.all[i];
      const Cell& cell = target.cell;
      if (!cell.compiled() || target.binary == cell.binaries[0]) {
        cells.push_back({&target, &targets_.identities.at(cell.project), {}, wanted});
      }
      const auto& linked = graph_.libraries[i];
      if (!linked) continue;
      BuiltCell& built = cells.back();
      built.ready = built.ready && scheduler.outcome(linked->check).ok() &&
                    (!verification_ || verification_->passed(*linked, scheduler));
      if (!built.ready) continue;
      const Output library = linked->library;
      built.binaries.push_back({&target,
                                {scheduler.outcome(library.step).result.outputs[library.index],
                                 [&scheduler, library](const fs::path& to) {
                                   if (!scheduler.restore(library, to)) throw LostBinary();
                                 }}});
    }
    return cells;
  }

  const std::list<PlannedProject>& projects_;
  const CellOptions& options_;
  const Machines& machines_;
  RunOptions run_;
  StepCache cache_;
  std::optional<SharedCache> shared_;
  Progress progress_;
  std::optional<Timings> timings_;
  Targets targets_;
  BuildGraph graph_;
  std::optional<Verification> verification_;
  std::optional<ShardPlan> plan_;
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

void say_out_of_time(const Build& build) {
  const auto left = build.steps_left();
  const size_t ran = build.total().ran;
  console::error(
      left ? fmt::format("stopped for the deadline: {} ran, {} left", count_of(ran, "step"), *left)
           : "stopped for the deadline before the first step",
      ran > 0 ? "finished steps are kept: run again to go on"
              : "a step that is cut short starts anew: if this happens again, allow more time");
}

void say_shard_ended(const Machines& machines, bool complete, double seconds,
                     const std::string& work) {
  const std::string title =
      fmt::format("shard {}/{}", machines.shard->index, machines.shard->count);
  if (!complete)
    return console::error(fmt::format("{} failed ({})", title, work), "finished steps are kept");
  console::print(fmt::format("{} is done in {:.1f} s: {}", title, seconds, work));
  if (!machines.shared.takes_results())
    console::print("its results are only in " + display_path(cache_dir()));
}

}  // namespace

BuildRun::BuildRun(CellOptions options, Product product)
    : options_(std::move(options)),
      product_(product),
      machines_(parse_machines(options_, start_)),
      cache_limit_(cache_limit()) {
  if (is_dir(options_.build.report)) throw InputError("--report names a folder", "name a file");
  check_timings_usage(options_.matrix, options_.build);
  projects_ = plan_projects(options_.matrix, product);
  limits_ = run_options(options_.build);
  require_cells(projects_);
  require_targets(projects_, options_.matrix.strict);
}

int BuildRun::run(const char* noun, const Deliver& deliver) const {
  const auto& [matrix, options] = options_;
  Build build(projects_, options_, machines_, limits_, start_);
  const auto [complete, late] =
      run_in_time(build, machines_, product_ == Product::hub ? "build" : "wheel", deliver);
  console::status({});
  const Tally total = build.total();
  const bool grew = total.ran > 0 || (build.shared() && build.shared()->tally().downloaded > 0);
  if (grew || !get_env("KERNMILL_CACHE_SIZE").empty()) build.cache().trim(cache_limit_);
  build.write_timings(complete ? "built" : late ? "interrupted" : "failed");

  Value document = build.report(complete);
  if (machines_.deadline) {
    const auto left = build.steps_left();
    document.set(
        "deadline",
        Value::table().set("reached", late).set("steps_left", left ? Value(*left) : Value()));
  }
  const std::string report = to_json(document);
  if (!options.report.empty()) write_file(options.report, report);
  if (matrix.json) print(report);
  // Several cells may give one wheel.
  Strings written;
  size_t failed = 0;
  for (const BuiltVariant& variant : build.variants()) {
    if (variant.written) append_new(written, {display_path(variant.path)});
    failed += variant.written ? 0 : 1;
  }
  if (!matrix.json && !written.empty()) print(join(written, "\n"));
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  const std::string work =
      fmt::format("{} ran, {} cached or shared", count_of(total.ran, "step"), total.cached);
  if (build.shared()) print_shared_cache(*build.shared());
  if (late) {
    say_out_of_time(build);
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

FileSet hub_files(const BuiltCell& built, FileDigests& digests) {
  const Cell& cell = built.cell();
  VariantSpec spec{*cell.project, *built.identity, cell.variant, built.target->binary.archs()};
  FileSet files;
  if (cell.compiled()) {
    files[built.target->library_name()] = built.binaries[0].file;
    for (const Tree& tree : built.target->toolchain.trees()) {
      append_new(spec.toolchains, {tree.seal.empty() ? tree.name : tree.name + "@" + tree.seal});
    }
  }
  return variant_files(spec, std::move(files), digests);
}

}  // namespace km::cli

#include "cli/build_run.hpp"

#include "base/console.hpp"
#include "base/error.hpp"
#include "base/machine.hpp"
#include "cli/settings.hpp"
#include "cli/targets.hpp"
#include "cli/verification.hpp"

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
        const RunOptions& limits, Timings::Start start)
      : projects_(projects), run_(limits), cache_(cache_dir()), progress_(options.build.explain) {
    const BuildOptions& build = options.build;
    if (!build.timings.empty()) timings_.emplace(build, projects_, progress_, start);
    targets_ = prepare_targets(projects_, options.matrix, build, cache_.digests());
    make_build_graph(graph_, targets_.all, cache_, run_);
    if (!build.verify.empty()) verification_.emplace(build.verify, targets_.all, graph_);
    Strings messages = graph_.messages;
    for (const Fallback& fallback : graph_.fallbacks) {
      if (fallback.shortcut != "sharing") continue;
      append_new(messages, {fmt::format("{} is compiled whole, and not cached: {}", fallback.unit,
                                        fallback.reason)});
    }
    for (const std::string& message : messages) console::warning(message);
  }

  // True if every cell was delivered.
  bool run(const Deliver& deliver) {
    Scheduler scheduler(graph_.steps, cache_, run_, timings_ ? timings_->observer() : progress_);
    while (true) {
      const bool complete = scheduler.run();
      if (complete && verification_) verification_->require_code();
      try {
        delivery_ = deliver(built_cells(scheduler, complete || run_.keep_going), cache_.digests());
      } catch (const LostBinary&) {
        continue;  // The scheduler bounds the retries.
      }
      return complete && std::ranges::all_of(delivery_.variants, &BuiltVariant::written);
    }
  }

  const std::vector<BuiltVariant>& variants() const { return delivery_.variants; }
  Tally total() const { return progress_.total(); }
  const std::optional<Verification>& verification() const { return verification_; }
  const std::vector<Fallback>& fallbacks() const { return graph_.fallbacks; }
  StepCache& cache() { return cache_; }
  void write_timings(const char* result) const {
    if (timings_) timings_->write(graph_, run_, result);
  }
  Value report() const {
    Value report = build_report(delivery_.variants, graph_, progress_);
    report.set("left_out", left_out_json(projects_));
    for (const Value& entry : delivery_.report.entries()) report.set(entry.key(), entry);
    if (verification_) report.set("verify", verification_->report());
    if (timings_) report.set("timings", timings_->paths());
    return report;
  }

 private:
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
  RunOptions run_;
  StepCache cache_;
  Progress progress_;
  std::optional<Timings> timings_;
  Targets targets_;
  BuildGraph graph_;
  std::optional<Verification> verification_;
  Delivery delivery_;
};

}  // namespace

BuildRun::BuildRun(CellOptions options, Product product)
    : options_(std::move(options)), cache_limit_(cache_limit()) {
  if (is_dir(options_.build.report)) throw InputError("--report names a folder", "name a file");
  check_timings_usage(options_.matrix, options_.build);
  projects_ = plan_projects(options_.matrix, product);
  limits_ = run_options(options_.build);
  require_cells(projects_);
  require_targets(projects_, options_.matrix.strict);
}

int BuildRun::run(const char* noun, const Deliver& deliver) const {
  const auto& [matrix, options] = options_;
  Build build(projects_, options_, limits_, start_);
  bool complete = false;
  try {
    complete = build.run(deliver);
  } catch (const std::exception&) {
    build.write_timings(interrupted() != 0 ? "interrupted" : "failed");
    throw;
  }
  const Tally total = build.total();
  if (total.ran > 0 || !get_env("KERNMILL_CACHE_SIZE").empty()) build.cache().trim(cache_limit_);
  build.write_timings(complete ? "built" : "failed");

  const std::string report = to_json(build.report());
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
  if (complete) {
    if (total.ran > 0 || options.explain) print_fallbacks(build.fallbacks(), options.explain);
    if (build.verification()) console::print(build.verification()->summary());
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

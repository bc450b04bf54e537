#include <chrono>

#include "base/console.hpp"
#include "base/error.hpp"
#include "base/machine.hpp"
#include "cli/build_report.hpp"
#include "cli/commands.hpp"
#include "cli/settings.hpp"
#include "cli/targets.hpp"
#include "cli/timings.hpp"
#include "cli/verification.hpp"
#include "package/card.hpp"
#include "package/output_folder.hpp"

namespace km::cli {
namespace {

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

struct Destination {
  fs::path dir;
  std::optional<std::string> card;
};

std::map<const Project*, Destination> destinations(const std::list<PlannedProject>& projects,
                                                   const std::string& out) {
  std::map<const Project*, Destination> all;
  for (const PlannedProject& planned : projects) {
    const Project& project = planned.project;
    const fs::path dir =
        fs::weakly_canonical(out.empty()           ? project.root / "build"
                             : projects.size() > 1 ? fs::absolute(out) / project.name
                                                   : fs::absolute(out));
    const bool taken =
        std::ranges::any_of(all, [&](const auto& other) { return other.second.dir == dir; });
    // The rendered card would replace its own template, or the output become a source.
    const bool in_sources =
        dir == project.root ||
        (dir / "").native().starts_with((project.root / project.python_dir() / "").native());
    if (taken || in_sources || (fs::exists(dir) && !is_dir(dir))) {
      throw InputError(
          fmt::format("{} cannot take the variants of {}: it {}", dir.string(), project.name,
                      taken        ? "is another project's too"
                      : in_sources ? "holds the project's sources"
                                   : "is a file"),
          "name another folder with --out");
    }
    all[&project] = {dir, render_card(project)};
  }
  return all;
}

class Build {
 public:
  Build(const MatrixOptions& matrix, const BuildOptions& options, Timings::Start start)
      : projects_(plan_projects(matrix)),
        run_(run_options(options)),
        cache_(cache_dir()),
        destinations_(destinations(projects_, options.out)),
        progress_(options.explain) {
    require_cells(projects_);
    if (!options.timings.empty()) timings_.emplace(options, projects_, progress_, start);
    targets_ = prepare_targets(projects_, matrix, options, cache_.digests());
    make_build_graph(graph_, targets_.all, cache_, run_);
    if (!options.verify.empty()) verification_.emplace(options.verify, targets_.all, graph_);
    Strings messages = graph_.messages;
    for (const Fallback& fallback : graph_.fallbacks) {
      if (fallback.shortcut != "sharing") continue;
      append_new(messages, {fmt::format("{} is compiled whole, and not cached: {}", fallback.unit,
                                        fallback.reason)});
    }
    for (const std::string& message : messages) console::warning(message);
  }

  bool run() {
    Scheduler scheduler(graph_.steps, cache_, run_, timings_ ? timings_->observer() : progress_);
    while (true) {
      const bool complete = scheduler.run();
      if (complete && verification_) verification_->require_code();
      // The scheduler bounds the retries.
      if (write_variants(scheduler, complete || run_.keep_going)) return complete;
    }
  }

  const std::vector<BuiltVariant>& variants() const { return variants_; }
  Tally total() const { return progress_.total(); }
  const std::optional<Verification>& verification() const { return verification_; }
  const std::vector<Fallback>& fallbacks() const { return graph_.fallbacks; }
  StepCache& cache() { return cache_; }
  void write_timings(const char* result) const {
    if (timings_) timings_->write(graph_, run_, result);
  }
  Value report() const {
    Value report = build_report(variants_, graph_, progress_);
    report.set("left_out", left_out_json(projects_));
    if (verification_) report.set("verify", verification_->report());
    if (timings_) report.set("timings", timings_->paths());
    return report;
  }

 private:
  FileSet files_of(size_t index, const Scheduler& scheduler) {
    const Target& target = targets_.all[index];
    const Cell& cell = target.cell;
    VariantSpec spec{*cell.project, targets_.identities.at(cell.project), cell.variant,
                     cell.archs()};
    FileSet files;
    if (const auto& linked = graph_.libraries[index]) {
      const Output library = linked->library;
      files[target.library_name()] = {scheduler.outcome(library.step).result.outputs[library.index],
                                      [this, &scheduler, library](const fs::path& to) {
                                        if (!scheduler.restore(library, to)) lost_library_ = true;
                                      }};
      for (const Tree& tree : target.toolchain.trees()) {
        append_new(spec.toolchains, {tree.seal.empty() ? tree.name : tree.name + "@" + tree.seal});
      }
    }
    return variant_files(spec, std::move(files), cache_.digests());
  }

  // False, with nothing written, if a library was damaged in the cache, which has now dropped it.
  bool write_variants(const Scheduler& scheduler, bool wanted) {
    lost_library_ = false;
    variants_.clear();
    std::map<const Project*, OutputFolder> folders;
    for (size_t i = 0; i < targets_.all.size(); ++i) {
      const Cell& cell = targets_.all[i].cell;
      const fs::path& dir = destinations_.at(cell.project).dir;
      const auto& linked = graph_.libraries[i];
      const bool ready = wanted && (!linked || scheduler.outcome(linked->check).ok()) &&
                         (!verification_ || verification_->passed(i, scheduler));
      variants_.push_back({&targets_.all[i], dir / cell.variant.name(), ready});
      if (!ready) continue;
      folders.try_emplace(cell.project, dir)
          .first->second.stage(cell.variant.name(), files_of(i, scheduler), cache_.digests());
      throw_if_interrupted();
    }
    if (lost_library_) return false;
    for (auto& [project, folder] : folders) {
      folder.commit();
      const auto& [dir, card] = destinations_.at(project);
      if (card && try_read_file(dir / "CARD.md") != card) write_file(dir / "CARD.md", *card);
    }
    return true;
  }

  std::list<PlannedProject> projects_;
  RunOptions run_;
  StepCache cache_;
  std::map<const Project*, Destination> destinations_;
  Progress progress_;
  std::optional<Timings> timings_;
  Targets targets_;
  BuildGraph graph_;
  std::optional<Verification> verification_;
  std::vector<BuiltVariant> variants_;
  bool lost_library_ = false;
};

int build(const MatrixOptions& matrix, const BuildOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  const uint64_t limit = cache_limit();
  if (is_dir(options.report)) throw InputError("--report names a folder", "name a file");
  check_timings_usage(matrix, options);
  Build build(matrix, options, start);
  bool complete = false;
  try {
    complete = build.run();
  } catch (const std::exception&) {
    build.write_timings(interrupted() != 0 ? "interrupted" : "failed");
    throw;
  }
  const Tally total = build.total();
  if (total.ran > 0 || !get_env("KERNMILL_CACHE_SIZE").empty()) build.cache().trim(limit);
  build.write_timings(complete ? "built" : "failed");

  const std::string report = to_json(build.report());
  if (!options.report.empty()) write_file(options.report, report);
  if (matrix.json) print(report);
  size_t written = 0;
  for (const BuiltVariant& variant : build.variants()) {
    written += variant.written ? 1 : 0;
    if (variant.written && !matrix.json) print(display_path(variant.path));
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  const std::string work =
      fmt::format("{} ran, {} cached or shared", count_of(total.ran, "step"), total.cached);
  if (complete) {
    if (total.ran > 0 || options.explain) print_fallbacks(build.fallbacks(), options.explain);
    if (build.verification()) console::print(build.verification()->summary());
    console::print(fmt::format("built {} in {:.1f} s: {}", count_of(written, "variant"),
                               elapsed.count(), work));
    return 0;
  }
  const size_t cells = build.variants().size();
  console::error(
      fmt::format("{} of {} not built ({})", cells - written, count_of(cells, "variant"), work),
      options.keep_going || cells == 1
          ? "their earlier output is untouched, and finished steps are kept"
          : "the output folder is untouched; --keep-going writes the variants that do build");
  return 1;
}

}  // namespace

void add_build(Subcommand root) {
  const auto options = std::make_shared<CellOptions>();
  const Subcommand command =
      root.command("build", "Build every cell into the Hub layout", options->matrix.json,
                   [=] { return build(options->matrix, options->build); });
  add_matrix_flags(command, *options, true);
  command.option("--out", options->build.out, "Where variants go (default: DIR/build)")
      .value_name("DIR");
  add_build_flags(command, options->build);
}

}  // namespace km::cli

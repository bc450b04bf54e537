#include "base/console.hpp"
#include "base/error.hpp"
#include "base/user_files.hpp"
#include "cli/commands.hpp"
#include "cli/shared_flags.hpp"
#include "pipeline/freshness.hpp"
#include "pipeline/settings.hpp"
#include "pipeline/test_report.hpp"
#include "testing/junit.hpp"
#include "testing/tester.hpp"
#include "testing/venvs.hpp"

namespace km::cli {
namespace {

struct TestOptions : CellOptions {
  Strings builds;
  Strings untested;
  std::string tests;
  TestSettings settings;
  PytestOptions pytest;
  std::string env = "auto";
  std::string junit;
  bool no_gpu_check = false;
  bool allow_stale = false;
  bool list_envs = false;
  Strings remove_envs;
};

struct PlannedSuite {
  Suite suite;
  std::vector<Built> built;
  std::vector<SuiteRun> suite_runs;
};

int list_envs(bool json) {
  Value list = Value::list();
  Strings rows;
  for (const Venv& venv : list_venvs()) {
    const uint64_t bytes = tree_size(venv.dir);
    list.push(Value::table()
                  .set("name", venv.name)
                  .set("path", venv.dir.string())
                  .set("bytes", bytes)
                  .set("complete", venv.whole)
                  .set("requirements", venv.requirements));
    rows.push_back(fmt::format("{:<32} {:>10}  {}", venv.name, format_size(bytes),
                               venv.whole ? join(venv.requirements, " ") : "(incomplete)"));
  }
  if (rows.empty()) rows.push_back("there is no environment in " + venv_home().string());
  print(json ? to_json(Value::table().set("format", 1).set("envs", list)) : join(rows, "\n"));
  return 0;
}

int remove_envs(const Strings& names, bool json) {
  const std::vector<Venv> venvs = list_venvs();
  Strings known{"all"};
  for (const Venv& venv : venvs) known.push_back(venv.name);
  for (const std::string& name : names) {
    if (contains(known, name)) continue;
    throw InputError("there is no environment " + name, suggest(name, known));
  }
  Strings removed;
  for (const Venv& venv : venvs) {
    if (!contains(names, "all") && !contains(names, venv.name)) continue;
    remove_venv(venv);
    removed.push_back(venv.name);
    if (!json) print("removed " + venv.name);
  }
  if (json) print(to_json(Value::table().set("format", 1).set("removed", removed)));
  return 0;
}

EnvChoice env_choice(const TestOptions& options) {
  const bool active = options.matrix.local || options.matrix.toolchain == "host";
  if (active && options.env == "managed") {
    throw InputError("--local and `--toolchain host` test in the active environment",
                     "drop `--env managed`");
  }
  if (active || options.env == "active") return EnvChoice::active;
  return options.env == "managed" ? EnvChoice::managed : EnvChoice::automatic;
}

std::vector<Built> built_of(const Suite& suite, const Strings& named, bool several) {
  std::vector<Built> all;
  for (const std::string& path : named) {
    // As `build --out` lays out several projects.
    const std::vector<Built> found =
        find_built(several ? fs::path(path) / suite.name : fs::path(path));
    if (found.empty() && !several) {
      throw InputError(path + (fs::exists(path) ? " holds no variant or wheel" : " does not exist"),
                       "name a variant, a wheel or a folder of them, under their own names");
    }
    append(all, found);
  }
  if (named.empty()) {
    all = find_built(suite.root / "build");
    append(all, find_built(suite.root / "dist"));
  }
  if (all.empty() && several) console::print(suite.name + ": nothing is built");
  return all;
}

bool is_of_same_cell(const Built& a, const Built& b) {
  const auto torch = [](const Built& built) {
    return built.torch().value_or(SpecifierSet()).str();
  };
  return a.claims.tags == b.claims.tags && a.claims.compute == b.claims.compute &&
         torch(a) == torch(b) && a.path.parent_path() == b.path.parent_path();
}

void mark_stale(PlannedSuite& planned, const TestOptions& options) {
  const auto freshness = Freshness::of(planned.suite.root);
  if (!freshness) return;
  const std::string inside = fs::canonical(planned.suite.root).string() + "/";
  for (SuiteRun& suite_run : planned.suite_runs) {
    suite_run.staleness = freshness->staleness(suite_run.built.path);
    // One that is named and kept elsewhere was chosen, and not left over.
    if (suite_run.staleness.empty() || options.builds.empty() || options.matrix.strict ||
        fs::canonical(suite_run.built.path).native().starts_with(inside)) {
      continue;
    }
    console::warning(fmt::format("{} {}", suite_run.name, std::exchange(suite_run.staleness, {})));
  }
  // Wheels of earlier versions pile up in dist/.
  const std::vector<SuiteRun> all = planned.suite_runs;
  std::erase_if(planned.suite_runs, [&](const SuiteRun& suite_run) {
    const auto replaces = [&](const SuiteRun& other) {
      return other.staleness.empty() && is_of_same_cell(other.built, suite_run.built);
    };
    if (!suite_run.built.wheel() || suite_run.staleness.empty() ||
        std::ranges::none_of(all, replaces))
      return false;
    console::print(fmt::format("passing over {}, which a newer wheel replaces", suite_run.name));
    return true;
  });
}

std::vector<PlannedSuite> plan_suites(const TestOptions& options, const TestSelection& selection) {
  Strings builds = options.builds;
  Strings dirs;
  for (const std::string& path : options.matrix.dirs) {
    if (path.ends_with(".whl") || is_file(fs::path(path) / "metadata.json")) {
      builds.push_back(path);
    } else if (options.matrix.dirs.size() == 1 || !is_file(path)) {
      // So that `examples/*` may match a README too.
      append_new(dirs, {path});
    }
  }
  if (dirs.empty()) dirs = {"."};
  TestSettings flags = options.settings;
  flags.tests = options.tests;
  std::vector<PlannedSuite> suites;
  for (const std::string& dir : dirs) {
    PlannedSuite& planned = suites.emplace_back(load_suite(dir, flags));
    // Only a guess, and perhaps for tests that will not be run.
    if (env_choice(options) == EnvChoice::active) std::erase(planned.suite.imports, "kernels");
    planned.built = built_of(planned.suite, builds, dirs.size() > 1);
    planned.suite_runs = plan_runs(planned.built, selection, planned.suite);
    if (!options.allow_stale) mark_stale(planned, options);
  }
  return suites;
}

void require_runs(const std::vector<PlannedSuite>& suites, const TestSelection& selection) {
  Strings names;
  Strings unknown = selection.variants;
  size_t suite_runs = 0;
  for (const PlannedSuite& planned : suites) {
    suite_runs += planned.suite_runs.size();
    for (const Built& built : planned.built) {
      append_new(names, {built.name});
      std::erase_if(unknown, [&](const std::string& name) { return is_named(built, name); });
    }
  }
  if (names.empty()) {
    throw InputError(fmt::format("there is no variant in build/ and no wheel in dist/ of {}",
                                 suites[0].suite.root.string()),
                     "run `kernmill build` first, or name the output with --build");
  }
  if (!unknown.empty()) throw InputError(unknown[0] + " is not built", suggest(unknown[0], names));
  if (suite_runs == 0) {
    throw InputError("the flags select none of what is built: " + join(names, ", "),
                     "drop some, or run `kernmill build` with them first");
  }
}

// With `local`, only the build that the stock client would pick.
void run_suite(PlannedSuite planned, Tester& tester, bool local,
               std::vector<TestOutcome>& outcomes) {
  if (local) {
    std::ranges::stable_sort(planned.suite_runs, std::greater{}, [](const SuiteRun& suite_run) {
      return std::tuple(!suite_run.built.wheel(), suite_run.built.claims.backend != "cpu",
                        suite_run.built.rank());
    });
  }
  for (const SuiteRun& suite_run : planned.suite_runs) {
    outcomes.push_back(tester.test(planned.suite, suite_run));
    throw_if_interrupted();
    if (local && outcomes.back().verdict != Verdict::passed_over) return;
  }
}

int test(TestOptions options) {
  const MatrixOptions& matrix = options.matrix;
  if (options.list_envs) return list_envs(matrix.json);
  if (!options.remove_envs.empty()) return remove_envs(options.remove_envs, matrix.json);
  const TestSelection selection{parse_axes(matrix), split_values(matrix.variants), matrix.strict,
                                split_values(options.untested)};
  options.pytest.offline = matrix.offline;
  Tester tester(env_choice(options), !options.no_gpu_check, options.pytest);
  if (!options.junit.empty()) {
    claim_file(options.junit, "--junit-xml", [](const fs::path& file) {
      return has(file_start(file, 100), "<testsuites name=\"kernmill\"");
    });
  }
  const std::vector<PlannedSuite> suites = plan_suites(options, selection);
  require_runs(suites, selection);
  // Fails before the tests do their work, and leaves no earlier result to be taken for this one.
  if (!options.junit.empty() && !is_stream(options.junit)) save_file(options.junit, to_junit({}));

  std::vector<TestOutcome> outcomes;
  std::optional<Obstacle> failure;
  try {
    for (const PlannedSuite& planned : suites) run_suite(planned, tester, matrix.local, outcomes);
    failure = test_failure(outcomes, selection);
  } catch (const Interrupted&) {
    console::status({});
    failure = {"interrupted"};
  }
  if (!options.junit.empty()) save_file(options.junit, to_junit(outcomes));
  if (matrix.json) {
    print(to_json(test_report(outcomes, failure)));
  } else if (!outcomes.empty()) {
    print(test_summary(outcomes));
  }
  if (!failure) return 0;
  console::error(failure->reason, failure->hint);
  return interrupted() != 0 ? 128 + interrupted() : 1;
}

}  // namespace

void add_test(Subcommand root) {
  const auto options = std::make_shared<TestOptions>();
  const Subcommand command = root.command("test", "Run the pytest suite against what was built",
                                          options->matrix.json, [=] { return test(*options); });
  add_matrix_flags(command, *options);
  command
      .list("--build", options->builds,
            "A variant, a wheel or a folder of them (default: DIR/build and DIR/dist)")
      .value_name("PATH");
  command.option("--tests", options->tests, "The tests (default: DIR/tests)").value_name("PATH");
  command.flag("--ci", options->pytest.ci, "Only the tests that are marked kernels_ci");
  command.option("--junit-xml,--junitxml", options->junit, "Write a suite for each build")
      .value_name("FILE");
  command
      .option("--env", options->env,
              "The active python3, or one in KERNMILL_HOME (default: auto, the first that fits)")
      .choices({"auto", "active", "managed"});
  command.list("--with", options->settings.packages, "A package that the tests need")
      .value_name("REQUIREMENT");
  command
      .option("--torch-index", options->settings.torch_index,
              "Install Torch from here; {compute} stands for cu126, cpu and so on")
      .value_name("URL");
  command.option("--repo-id", options->settings.repo_id, "What the tests pass to get_kernel")
      .value_name("OWNER/NAME");
  command.flag("--no-gpu-check", options->no_gpu_check, "Run CUDA builds whatever the GPU");
  command.list("--untested", options->untested,
               "With --strict: backends, CPUs, CUDA versions or variants that need not run");
  command.flag("--allow-stale", options->allow_stale, "Run builds of other sources than DIR has");
  command.flag("--list-envs", options->list_envs, "Show the environments in KERNMILL_HOME");
  command.list("--remove-env", options->remove_envs, "Delete one, or `all`")
      .value_name("NAME")
      .excludes("--list-envs");
  command.rest(options->pytest.args, "Arguments after `--` go to pytest, which runs in DIR.");
}

}  // namespace km::cli

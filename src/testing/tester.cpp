#include "testing/tester.hpp"

#include <dlfcn.h>

#include "base/console.hpp"
#include "base/error.hpp"
#include "base/locks.hpp"
#include "base/machine.hpp"
#include "base/url.hpp"
#include "compat/fit.hpp"
#include "formats/document.hpp"
#include "formats/gpu_support.hpp"
#include "testing/venvs.hpp"
#include "toolchain/host.hpp"

namespace km {
namespace {

std::optional<Python> probe(const fs::path& program, bool managed, const SuiteRun& suite_run) {
  return probe_python(program, managed, suite_run.requirements);
}

// Takes the Python if it fits, and else says why it does not.
std::string adopt(const fs::path& program, bool managed, TestOutcome& outcome) {
  const auto python = probe(program, managed, outcome.suite_run);
  std::string reason = python ? misfit(outcome.suite_run, *python) : "does not run";
  if (reason.empty()) outcome.python = python;
  return reason;
}

void add_obstacle(const Obstacle& next, Obstacle& why) {
  why = {why.reason + (why.reason.empty() ? "" : ", and ") + next.reason, next.hint};
}

void warn_of_copies(const TestOutcome& outcome) {
  if (outcome.verdict != Verdict::passed) return;
  if (!outcome.journal.loaded) {
    console::warning("no Python of the run imported " + outcome.suite_run.built.name);
  }
  for (const std::string& copy : outcome.journal.invited_copies) {
    console::warning("the tests also loaded another copy of the kernel: " + copy);
  }
}

void require_fresh(const SuiteRun& suite_run) {
  if (suite_run.staleness.empty()) return;
  throw Error("it is stale: it " + suite_run.staleness,
              "build it again, remove it, or pass --allow-stale");
}

// Other kernels would have to come from the Hub.
bool stands_alone(const Built& built) {
  const fs::path file = built.path / "metadata.json";
  return read_json(file).find("kernel-depends").items().empty();
}

// False if it needs the driver, which a build machine may well lack.
bool import_variant(const Suite& suite, const Built& built, const Python& python) {
  const ScratchDir scratch(temporary_folder());
  const Exit exit =
      run({.argv = {python.executable, "-c", "import kernmill_build; kernmill_build.load()"},
           .env = put_under_test(suite, built, python, {.offline = true}, scratch.path()),
           .cwd = scratch.path()});
  if (exit.ok()) return true;
  if (has_any(exit.output, {"libcuda.so.1: cannot open", "libnvidia-ml.so.1: cannot open"}))
    return false;
  throw Error(
      fmt::format("{} does not load in {} (status {})\n{}", built.name, python.executable.string(),
                  exit.status, replace_all(trim(exit.output), built.path.native(), built.name)),
      "correct it; if it needs a GPU or more packages to load, set `load-check = false` in "
      "[tool.kernmill] of pyproject.toml");
}

// Under a driver that is too old, Torch sees no GPU, so tests that then skip or take the CPU would
// pass. The driver's library is asked, since a compatibility package makes it newer than the rest.
std::string driver_misfit(const Built& built) {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
  const auto ask = reinterpret_cast<int (*)(int*)>(
      driver == nullptr ? nullptr : dlsym(driver, "cuDriverGetVersion"));
  int number = 0;
  if (ask == nullptr || ask(&number) != 0) return {};
  return first_reason(fit(built.claims, {.driver_cuda = cuda_version_of(number)}, kInstalled),
                      {Mismatch::Part::driver});
}

}  // namespace

std::optional<Archs> Tester::gpus_for(const Built& built) {
  if (!check_gpus_ || built.claims.backend != "cuda") return std::nullopt;
  if (!gpus_) {
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    gpus_ = visible != nullptr && is_one_of(visible, {"", "-1"}) ? Archs{} : local_gpu_archs();
  }
  return gpus_;
}

void Tester::find_python(const Suite& suite, TestOutcome& outcome) {
  if (choice_ != EnvChoice::managed) {
    const std::string reason = adopt("python3", false, outcome);
    if (outcome.python) return;
    outcome.why = {
        "the active python3 " + reason,
        "activate an environment that fits, or drop the flag that asks for the active one"};
    if (choice_ == EnvChoice::active) return;
  }
  // Any that fits will do: each is gigabytes.
  for (const Venv& venv : list_venvs()) {
    if (venv.whole && adopt(venv.python(), true, outcome).empty()) return;
  }
  make_python(suite, outcome);
}

void Tester::make_python(const Suite& suite, TestOutcome& outcome) {
  const SuiteRun& suite_run = outcome.suite_run;
  if (const auto obstacle = index_obstacle(suite_run, suite.torch_index)) {
    return add_obstacle(*obstacle, outcome.why);
  }
  const PackageList packages = packages_for(suite_run, suite.torch_index);
  const std::string wanted(trim(hide_secrets(packages.torch + " " + join(packages.others, " "))));
  if (options_.offline) {
    return add_obstacle({"--offline forbids installing " + wanted,
                         "install what the active python3 lacks, or run once with a network"},
                        outcome.why);
  }
  std::string program = "python3";
  auto base = probe(program, false, suite_run);
  if (suite_run.python && (!base || base->machine.python != suite_run.python)) {
    program = "python" + suite_run.python->str();
    base = probe(program, false, suite_run);
  }
  const std::string reason = base ? interpreter_misfit(suite_run, *base) : "is not on PATH";
  if (!reason.empty()) {
    outcome.why = {program + " " + reason, "put a Python that fits on PATH"};
    return;
  }
  const Strings key{program, wanted, packages.torch_index};
  if (const auto failed = failed_installs_.find(key); failed != failed_installs_.end()) {
    throw Error(failed->second.reason, failed->second.hint);
  }
  if (!outcome.why.reason.empty()) console::print(suite_run.name + ": " + outcome.why.reason);
  try {
    const Venv venv = ensure_venv(*base, packages);
    const std::string lack = adopt(venv.python(), true, outcome);
    if (outcome.python) return;
    outcome.why = {fmt::format("the environment {} {}", venv.name, lack),
                   "name an index with --torch-index, or delete it with --remove-env"};
  } catch (const Error& error) {
    const char* hint = "check the network and your pip settings, or use `--env active`";
    failed_installs_[key] = {error.what(), hint};
    throw Error(error.what(), hint);
  }
}

TestOutcome Tester::test(const Suite& suite, const SuiteRun& suite_run) {
  TestOutcome outcome{suite.name, suite_run};
  if (const auto obstacle = machine_obstacle(suite_run.built, gpus_for(suite_run.built))) {
    outcome.why = *obstacle;
    return outcome;
  }
  if (const std::string why = gpus_for(suite_run.built) ? driver_misfit(suite_run.built) : "";
      !why.empty()) {
    outcome.why = {"it " + why, "update the driver, or pass --no-gpu-check"};
    return outcome;
  }
  try {
    // No environment is installed for a stale build, but one that the active Python rules out
    // stands in nobody's way.
    if (choice_ != EnvChoice::active) require_fresh(suite_run);
    find_python(suite, outcome);
    if (!outcome.python) return outcome;
    require_fresh(suite_run);
    const Python& python = *outcome.python;
    console::print(fmt::format(
        "testing {} with {}{}", suite_run.name, python.executable.string(),
        python.machine.torch
            ? fmt::format(" (Torch {} for {})", python.machine.torch->str(), python.machine.compute)
            : ""));
    run_pytest(suite, options_, outcome);
    warn_of_copies(outcome);
  } catch (const Error& error) {
    outcome.verdict = Verdict::error;
    outcome.why = {error.what(), error.hint()};
  }
  return outcome;
}

void check_that_variants_load(const fs::path& project, const fs::path& folder) {
  const Suite suite = read_suite(project, {});
  Tester tester(EnvChoice::automatic, false, {.offline = true});
  const std::vector<Built> all = find_built(folder);
  size_t loaded = 0;
  for (const Built& built : all) {
    if (machine_obstacle(built, std::nullopt) || !stands_alone(built)) continue;
    TestOutcome outcome{suite.name, {built.name, built, {}, built.torch(), {}, built.requirements}};
    // A kernel may import it without saying so.
    outcome.suite_run.requirements.emplace_back("kernels");
    // A noarch variant claims no version of it.
    if (built.claims.cpu.empty() && !built.torch()) outcome.suite_run.torch.emplace();
    tester.find_python(suite, outcome);
    if (!outcome.python) continue;
    if (import_variant(suite, built, *outcome.python)) ++loaded;
  }
  console::print(fmt::format("loaded {} of {}{}", loaded, count_of(all.size(), "variant"),
                             loaded == all.size() ? "" : "; the rest need what is not installed"));
}

}  // namespace km

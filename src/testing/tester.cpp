#include "testing/tester.hpp"

#include "base/console.hpp"
#include "base/error.hpp"
#include "base/machine.hpp"
#include "base/url.hpp"
#include "testing/venvs.hpp"
#include "toolchain/host.hpp"

namespace km {
namespace {

std::optional<Python> probe(const fs::path& program, bool managed, const Trial& trial) {
  return probe_python(program, managed, trial.requirements);
}

// Takes the Python if it fits, and else says why it does not.
std::string adopt(const fs::path& program, bool managed, TestOutcome& outcome) {
  const auto python = probe(program, managed, outcome.trial);
  std::string reason = python ? misfit(outcome.trial, *python) : "does not run";
  if (reason.empty()) outcome.python = python;
  return reason;
}

void add_obstacle(const Obstacle& next, Obstacle& why) {
  why = {why.reason + (why.reason.empty() ? "" : ", and ") + next.reason, next.hint};
}

void warn_of_copies(const TestOutcome& outcome) {
  if (outcome.verdict != Verdict::passed) return;
  if (!outcome.journal.loaded) {
    console::warning("no Python of the run imported " + outcome.trial.built.name);
  }
  for (const std::string& copy : outcome.journal.invited_copies) {
    console::warning("the tests also loaded another copy of the kernel: " + copy);
  }
}

void require_fresh(const Trial& trial) {
  if (trial.staleness.empty()) return;
  throw Error("it is stale: it " + trial.staleness,
              "build it again, remove it, or pass --allow-stale");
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
  const Trial& trial = outcome.trial;
  if (const auto obstacle = index_obstacle(trial, suite.torch_index)) {
    return add_obstacle(*obstacle, outcome.why);
  }
  const PackageList packages = packages_for(trial, suite.torch_index);
  const std::string wanted(trim(hide_secrets(packages.torch + " " + join(packages.others, " "))));
  if (options_.offline) {
    return add_obstacle({"--offline forbids installing " + wanted,
                         "install what the active python3 lacks, or run once with a network"},
                        outcome.why);
  }
  std::string program = "python3";
  auto base = probe(program, false, trial);
  if (trial.python && (!base || base->machine.python != trial.python)) {
    program = "python" + trial.python->str();
    base = probe(program, false, trial);
  }
  const std::string reason = base ? interpreter_misfit(trial, *base) : "is not on PATH";
  if (!reason.empty()) {
    outcome.why = {program + " " + reason, "put a Python that fits on PATH"};
    return;
  }
  const Strings key{program, wanted, packages.torch_index};
  if (const auto failed = failed_installs_.find(key); failed != failed_installs_.end()) {
    throw Error(failed->second.reason, failed->second.hint);
  }
  if (!outcome.why.reason.empty()) console::print(trial.name + ": " + outcome.why.reason);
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

TestOutcome Tester::test(const Suite& suite, const Trial& trial) {
  TestOutcome outcome{suite.name, trial};
  if (const auto obstacle = machine_obstacle(trial.built, gpus_for(trial.built))) {
    outcome.why = *obstacle;
    return outcome;
  }
  try {
    // No environment is installed for a stale build, but one that the active Python rules out
    // stands in nobody's way.
    if (choice_ != EnvChoice::active) require_fresh(trial);
    find_python(suite, outcome);
    if (!outcome.python) return outcome;
    require_fresh(trial);
    const Python& python = *outcome.python;
    console::print(fmt::format(
        "testing {} with {}{}", trial.name, python.executable.string(),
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

}  // namespace km

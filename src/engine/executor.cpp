#include "engine/executor.hpp"

#include <sys/stat.h>

#include <chrono>
#include <csignal>

#include "base/console.hpp"
#include "base/error.hpp"
#include "base/locks.hpp"
#include "base/suspension.hpp"
#include "engine/probe.hpp"

namespace km {
namespace {

using End = Attempt::End;

std::string explanation(const Error& error) {
  return error.what() + (error.hint().empty() ? "" : "\nhint: " + error.hint());
}

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

Exit act(const Step& step, const fs::path& dir) {
  const auto start = std::chrono::steady_clock::now();
  Exit exit;
  try {
    exit.output = step.action(dir);
  } catch (const Error& error) {
    exit = {.status = 1, .output = explanation(error)};
  }
  exit.seconds = seconds_since(start);
  return exit;
}

std::optional<ActionResult> carry_out(const Job& job, const BlobStore& blobs, Control& control) {
  const Action action = action_of(job, job.inputs);
  if (!job.step.action) return job.runner.run(action, blobs, job.dir, control);
  if (!lay_out(action, blobs, job.dir)) return std::nullopt;
  return ActionResult{act(job.step, job.dir)};
}

// Unlike a fault in its input, these may be over by the next build.
bool blames_machine(const Exit& exit) {
  return exit.status >= 126 || blames_disk(exit.output) ||
         has_any(exit.output, {"Input/output error", "Too many open files"});
}

std::optional<Attempt> attempt_by_probe(Prober& prober, const Job& job, StepCache& cache,
                                        const Control& control) {
  const auto start = std::chrono::steady_clock::now();
  const std::optional<StepResult> result = prober.reuse();
  const Cost cost{seconds_since(start), control.memory};
  if (!result) return control.stop ? std::optional(Attempt{End::stopped, {}, cost}) : std::nullopt;
  cache.store(job.key, *result, {});
  return Attempt{.end = End::ran,
                 .result = *result,
                 .cost = cost,
                 .footprint = Footprint(),
                 .only_probed = true,
                 .helps_kin = true};
}

Attempt attempt(const Job& job, StepCache& cache, Control& control) {
  const Step& step = job.step;
  std::optional<NamedLock> lock;
  if (step.uncached.empty() && !job.rival) {
    lock.emplace(cache.lock_file(), job.key.digest,
                 [&] { console::print("waiting for another build to finish " + step.label()); });
    FootprintChecker checker(cache.blobs(), cache.digests());
    if (Lookup found = cache.find(step, job.key, checker); found.hit) {
      return {End::cached, std::move(*found.hit), {}, {}, std::move(found.footprint)};
    }
  }
  // It only spares work, and so must not make another build wait for a stopped one.
  const auto freed_when_stopped = Suspendable::locks_of(lock ? lock->descriptor() : -1);
  std::optional<Prober> prober;
  if (step.probe && step.uncached.empty() && !job.remote && !job.rival) {
    if (auto reused = attempt_by_probe(prober.emplace(job, cache, control), job, cache, control))
      return *reused;
  }
  make_dirs(job.dir);
  // The file system's clock, which lags the system's, is the one that stamps edits.
  struct stat made{};
  stat(job.dir.c_str(), &made);

  std::optional<ActionResult> done = carry_out(job, cache.blobs(), control);
  if (!done) return {End::lost_input};
  Exit& exit = done->exit;
  const Cost cost{exit.seconds, std::max(exit.peak_memory, control.memory.load())};
  if (!exit.ok() && control.stop) return {End::stopped, {}, cost};
  const Reads reads = step.inspect ? step.inspect(step, job.dir, exit, done->trace) : Reads{};
  // Only this machine gives a verdict, and only it can tell what an untracked step would read.
  if (job.remote && (!exit.ok() || !reads.untracked.empty()))
    throw Error(exit.ok() ? reads.untracked : exit.output);
  StepResult result{.log = exit.output};
  std::optional<Footprint> footprint;
  const auto store = [&] {
    if (!step.uncached.empty() || !reads.untracked.empty()) return;
    FootprintChecker checker(cache.blobs(), cache.digests());
    footprint = checker.capture(step, reads, job.dir, made.st_ctim);
    if (footprint) cache.store(job.key, result, *footprint);
  };
  if (!exit.ok()) {
    if (result.log.empty()) result.log = fmt::format("it ended with status {}", exit.status);
    const Trouble trouble = step.trouble == nullptr ? Trouble::none : step.trouble(exit.output);
    if (exit.status == 128 + SIGKILL || trouble == Trouble::out_of_memory)
      return {End::out_of_memory, result, cost};
    result.declined = step.trial;
    if (step.trial && trouble == Trouble::none && !blames_machine(exit)) store();
    return {End::failed, result, cost, {}, footprint};
  }
  for (const std::string& name : step.outputs) {
    const bool elsewhere = done->elsewhere.contains(name);
    if (!elsewhere && !is_file(job.dir / name))
      throw Error(fmt::format("{}it did not write {}", result.log, name));
    result.outputs.push_back(elsewhere ? done->elsewhere.at(name)
                                       : cache.blobs().put(job.dir / name));
  }
  store();
  return {.end = End::ran,
          .result = result,
          .cost = cost,
          .untracked = reads.untracked,
          .footprint = footprint,
          .helps_kin = prober && prober->note(result, cost.seconds)};
}

}  // namespace

Action action_of(const Job& job, const Strings& inputs) {
  const Step& step = job.step;
  Action action{step.argv,   step.env,        step.paths, {},           step.outputs,
                step.traced, step.huge_pages, job.memory, step.portable};
  if (!step.argv.empty())
    action.argv.insert(action.argv.begin() + 1, step.witnessed_args.begin(),
                       step.witnessed_args.end());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Input& input = step.inputs[i];
    action.inputs.push_back({input.name, inputs[i]});
    if (!input.from) action.inputs.back().text = input.text;
  }
  return action;
}

Attempt execute(const Job& job, StepCache& cache, Control& control) {
  Attempt result;
  try {
    result = attempt(job, cache, control);
  } catch (const Interrupted&) {
    result.end = End::stopped;
  } catch (const Error& error) {
    result.result.log = explanation(error);
  } catch (const std::exception& error) {
    result.result.log = error.what();
  }
  result.remote = job.remote;
  if (job.remote && result.end == End::failed) result.end = End::came_back;
  look_for_full_disk(job.dir, result.end == End::failed ? result.result.log : "");
  std::error_code ignored;
  fs::remove_all(job.dir, ignored);
  return result;
}

}  // namespace km

#include "compile/compile.hpp"

#include "base/hash.hpp"
#include "compile/gcc_steps.hpp"
#include "compile/kept_files.hpp"
#include "compile/nvcc_steps.hpp"
#include "compile/source_names.hpp"

namespace km {
namespace {

const std::string& this_cpu() {
  static const std::string digest = [] {
    Strings traits;
    const std::string text = try_read_file("/proc/cpuinfo").value_or(random_name());
    for (const std::string_view line : lines(text)) {
      if (starts_with_any(line, {"flags", "model name", "cache size", "Features", "CPU part"})) {
        append_new(traits, {std::string(line)});
      }
    }
    return sha256_parts(traits);
  }();
  return digest;
}

// nvcc's answer for each command that might be split. A refusal is not reported here: nvcc repeats
// it when it runs whole.
std::vector<Outcome> ask_nvcc(const std::vector<Compile>& compiles, StepCache& cache,
                              RunOptions options) {
  Graph questions;
  std::map<size_t, StepId> asked;
  for (size_t i = 0; i < compiles.size(); ++i) {
    const Compile& compile = compiles[i];
    if (compile.command.language == Language::cuda &&
        reason_to_run_whole(compile.blank, compile.command.flags).empty())
      asked[i] = add_step(questions, nvcc_plan_step(compile));
  }
  std::vector<Outcome> answers(compiles.size());
  if (asked.empty()) return answers;
  Observer silent;
  options.keep_going = true;
  options.share = {};
  Scheduler scheduler(questions, cache, options, silent);
  scheduler.run();
  for (const auto& [i, step] : asked) answers[i] = scheduler.outcome(step);
  return answers;
}

}  // namespace

Fallback placed_in(const Step& step, Fallback fallback) {
  fallback.cell = step.cell;
  fallback.project = step.scope;
  fallback.reason = step.paths.with_real_paths(fallback.logged);
  return fallback;
}

Step Compile::new_step(std::string kind, std::string detail) const {
  Step step = blank;
  step.kind = std::move(kind);
  step.detail = std::move(detail);
  return step;
}

std::vector<Output> add_compiles(Graph& graph, const std::vector<Compile>& compiles,
                                 StepCache& cache, const RunOptions& options) {
  const std::vector<Outcome> answers = ask_nvcc(compiles, cache, options);
  std::vector<Output> objects;
  for (size_t i = 0; i < compiles.size(); ++i) {
    const Compile& compile = compiles[i];
    objects.push_back(compile.command.language == Language::cuda
                          ? add_nvcc_steps(graph, compile, answers[i])
                          : add_gcc_steps(graph, compile));
    Step& last = graph.back();
    if (last.kind == "nvcc") give_real_paths(last, compile);
    if (!compile.kept.empty()) keep_files(last, compile.kept);
    if (objects.back().step + 1 != graph.size())
      throw std::logic_error("a unit's last step must make its object");
    if (last.uncached != compile.blank.uncached) {
      append_new(compile.notes->fallbacks,
                 {placed_in(last, {.unit = last.unit, .logged = last.uncached})});
    }
  }
  return objects;
}

std::string reason_to_run_whole(const Step& blank, const Flags& flags) {
  const std::string flag = spelling_of(flags, kUntracked);
  if (!blank.uncached.empty() || flag.empty()) return blank.uncached;
  if (const std::string keeps = spelling_of(flags, kLeavesFiles); !keeps.empty())
    return fmt::format("`{}` leaves files that the cache does not hold", keeps);
  return fmt::format("`{}` may read files that are not tracked", flag);
}

std::string native_cpu(const Strings& argv) {
  const auto asks = [](const std::string& arg) { return has(arg, "=native"); };
  return std::ranges::any_of(argv, asks) ? this_cpu() : "";
}

// A batch system ends a job by sending SIGTERM to each of its processes.
Trouble compiler_trouble(std::string_view log) {
  for (const std::string_view line : lines(log)) {
    const bool about_source =
        line.starts_with(' ') || has_any(line, {": error", ": warning", ": note"});
    if (!about_source &&
        has_any(line, {"Killed signal terminated program", "died due to signal 9",
                       "virtual memory exhausted", "out of memory", "Memory allocation failure",
                       "instance of 'std::bad_alloc'"}))
      return Trouble::out_of_memory;
  }
  return has_any(log, {"Terminated signal", "died due to signal 15"}) ? Trouble::terminated
                                                                      : Trouble::none;
}

}  // namespace km

#include "compile/build_graph.hpp"

#include "compile/host_steps.hpp"
#include "compile/nvcc_steps.hpp"

namespace km {
namespace {

// nvcc's answer for each unit that might be split. A refusal is not reported here: nvcc repeats
// it when it runs whole.
std::map<const Unit*, Outcome> ask_nvcc(const std::vector<Target>& targets, StepCache& cache,
                                        RunOptions options) {
  Graph questions;
  std::map<const Unit*, StepId> asked;
  for (const Target& target : targets) {
    for (const Unit& unit : target.cell.units) {
      if (unit.language != Language::cuda || !reason_to_run_whole(target, unit).empty()) continue;
      asked[&unit] = add_step(questions, nvcc_plan_step(target, unit));
    }
  }
  Observer silent;
  options.keep_going = true;
  Scheduler scheduler(questions, cache, options, silent);
  scheduler.run();
  std::map<const Unit*, Outcome> answers;
  for (const auto& [unit, step] : asked) answers[unit] = scheduler.outcome(step);
  return answers;
}

Output add_cuda_unit(BuildGraph& build, const Target& target, const Unit& unit,
                     const Outcome& answer) {
  std::string why = reason_to_run_whole(target, unit);
  if (why.empty() && !answer.ok()) why = "nvcc gave no plan";
  if (why.empty()) {
    const auto nvcc = std::make_shared<SplitPlan>(SplitPlan{parse_nvcc_plan(answer.result.log)});
    nvcc->split = split_nvcc_plan(nvcc->plan, target.cxx(), source_path(unit));
    why = nvcc->split.obstacle;
    if (why.empty()) {
      append_new(build.messages, nvcc->plan.messages);
      return add_split_nvcc(build.steps, plan_unit_build(target, unit, build.fallbacks), nvcc);
    }
  }
  return add_whole_nvcc(build.steps, target, unit, why);
}

}  // namespace

void make_build_graph(BuildGraph& build, const std::vector<Target>& targets, StepCache& cache,
                      const RunOptions& options) {
  std::map<const Unit*, Outcome> answers = ask_nvcc(targets, cache, options);
  for (const Target& target : targets) {
    std::vector<Output>& objects = build.objects.emplace_back();
    for (const Unit& unit : target.cell.units) {
      objects.push_back(
          unit.language == Language::cuda
              ? add_cuda_unit(build, target, unit, answers[&unit])
              : add_host_steps(build.steps, plan_unit_build(target, unit, build.fallbacks)));
      if (const Step& last = build.steps.back(); !last.uncached.empty() && !target.plain) {
        UnitBuild{target, unit, build.fallbacks}.fall_back("sharing", last.uncached);
      }
    }
    build.libraries.emplace_back();
    if (objects.empty()) continue;
    build.libraries.back() = add_link_steps(build.steps, target, objects, cache.digests());
  }
}

}  // namespace km

#include "compile/build_graph.hpp"

#include "compile/host_steps.hpp"
#include "compile/nvcc_steps.hpp"

namespace km {
namespace {

// Cells that differ only in what a binary does not use, such as the Python, have it in common.
const Target* first_like(const std::vector<Target>& targets, const Target& target) {
  const TargetSpec* spec = target.binary.spec;
  if (spec == nullptr && !target.cell.python) return &target;
  return &*std::ranges::find_if(targets, [&](const Target& other) {
    return other.binary == target.binary && other.cell.project == target.cell.project &&
           other.id == target.id &&
           ((spec != nullptr && spec->links.empty()) ||
            other.cell.flavor() == target.cell.flavor());
  });
}

// The libraries of its cell that it links to, which come before it.
std::vector<Input> siblings_of(const BuildGraph& build, const std::vector<Target>& targets,
                               const Target& target) {
  std::vector<Input> siblings;
  const TargetSpec* spec = target.binary.spec;
  for (size_t i = 0; spec != nullptr && &targets[i] != &target; ++i) {
    const Target& other = targets[i];
    if (other.binary.spec == nullptr || !contains(spec->links, other.binary.spec->name) ||
        other.cell.project != target.cell.project || other.cell.name() != target.cell.name())
      continue;
    siblings.push_back({"lib/" + other.binary.path, build.libraries[i]->library});
  }
  return siblings;
}

// nvcc's answer for each unit that might be split. A refusal is not reported here: nvcc repeats
// it when it runs whole.
std::map<const Unit*, Outcome> ask_nvcc(const std::vector<Target>& targets, StepCache& cache,
                                        RunOptions options) {
  Graph questions;
  std::map<const Unit*, StepId> asked;
  for (const Target& target : targets) {
    if (first_like(targets, target) != &target) continue;
    for (const Unit& unit : target.binary.units) {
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
    if (const Target* first = first_like(targets, target); first != &target) {
      build.objects.emplace_back();
      build.libraries.push_back(build.libraries[first - targets.data()]);
      continue;
    }
    std::vector<Output>& objects = build.objects.emplace_back();
    for (const Unit& unit : target.binary.units) {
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
    build.libraries.back() = add_link_steps(build.steps, target, objects,
                                            siblings_of(build, targets, target), cache.digests());
  }
}

}  // namespace km

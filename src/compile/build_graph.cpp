#include "compile/build_graph.hpp"

#include "compile/host_steps.hpp"
#include "compile/nvcc_steps.hpp"
#include "compile/sharing.hpp"

namespace km {
namespace {

// Cells that differ only in what a binary does not use, such as the Python, have it in common.
const Target* first_like(const std::vector<Target>& targets, const Target& target) {
  const BinarySpec* spec = target.binary.spec;
  if (target.binary.units.empty() || (spec->in_variant && !target.cell.python)) return &target;
  return &*std::ranges::find_if(targets, [&](const Target& other) {
    return other.binary == target.binary && other.cell.project == target.cell.project &&
           other.id == target.id &&
           ((!spec->in_variant && spec->link.targets.empty()) ||
            other.cell.flavor() == target.cell.flavor());
  });
}

// The libraries of its cell that it links to, which come before it.
std::vector<Input> siblings_of(const BuildGraph& build, const std::vector<Target>& targets,
                               const Target& target) {
  std::vector<Input> siblings;
  const BinarySpec* spec = target.binary.spec;
  for (size_t i = 0; &targets[i] != &target; ++i) {
    const Target& other = targets[i];
    if (other.binary.units.empty() || other.binary.spec->in_variant ||
        !contains(spec->link.targets, other.binary.spec->name) ||
        other.cell.project != target.cell.project || other.cell.name() != target.cell.name())
      continue;
    siblings.push_back({"lib/" + other.binary.path, build.libraries[i]->library});
  }
  return siblings;
}

// nvcc's answer for each unit that might be split. A refusal is not reported here: nvcc repeats
// it when it runs whole.
std::vector<Outcome> ask_nvcc(const std::vector<UnitRequest>& units, StepCache& cache,
                              RunOptions options) {
  Graph questions;
  std::map<size_t, StepId> asked;
  for (size_t i = 0; i < units.size(); ++i) {
    const auto& [target, unit, fallbacks, messages] = units[i];
    if (unit.language != Language::cuda || !reason_to_run_whole(target, unit).empty()) continue;
    asked[i] = add_step(questions, nvcc_plan_step(target, unit));
  }
  Observer silent;
  options.keep_going = true;
  options.share = {};
  Scheduler scheduler(questions, cache, options, silent);
  scheduler.run();
  std::vector<Outcome> answers(units.size());
  for (const auto& [i, step] : asked) answers[i] = scheduler.outcome(step);
  return answers;
}

Output add_cuda_unit(Graph& graph, const UnitRequest& request, const Outcome& answer,
                     bool includes_framework) {
  const auto& [target, unit, fallbacks, messages] = request;
  std::string why = reason_to_run_whole(target, unit);
  if (why.empty() && !answer.ok()) why = "nvcc gave no plan";
  if (why.empty()) {
    const auto nvcc = std::make_shared<SplitPlan>(SplitPlan{parse_nvcc_plan(answer.result.log)});
    nvcc->split = split_nvcc_plan(nvcc->plan, target.cxx(), source_path(unit));
    why = nvcc->split.obstacle;
    if (why.empty()) {
      append_new(messages, nvcc->plan.messages);
      return add_split_nvcc(graph, plan_cuts(target, unit, includes_framework, fallbacks), nvcc);
    }
  }
  return add_whole_nvcc(graph, target, unit, why);
}

void add_links(BuildGraph& build, const std::vector<Target>& targets, FileDigests& digests) {
  for (size_t t = 0; t < targets.size(); ++t) {
    const Target& target = targets[t];
    if (!build.objects[t].empty()) {
      build.libraries.emplace_back(add_link_steps(build.steps, target, build.objects[t],
                                                  siblings_of(build, targets, target), digests));
    } else if (const Target* first = first_like(targets, target); first != &target) {
      build.libraries.push_back(build.libraries[first - targets.data()]);
    } else {
      build.libraries.emplace_back();
    }
  }
}

}  // namespace

bool compiles_units(const std::vector<Target>& targets, size_t target) {
  const Target& own = targets[target];
  return !own.binary.units.empty() && first_like(targets, own) == &own;
}

size_t count_units(const std::vector<Target>& targets) {
  size_t count = 0;
  for (size_t t = 0; t < targets.size(); ++t)
    count += compiles_units(targets, t) ? targets[t].binary.units.size() : 0;
  return count;
}

std::vector<Output> add_units(Graph& graph, const std::vector<UnitRequest>& units, StepCache& cache,
                              const RunOptions& options) {
  const std::vector<Outcome> answers = ask_nvcc(units, cache, options);
  const auto includes_framework = framework_forecast();
  std::vector<Output> objects;
  for (size_t i = 0; i < units.size(); ++i) {
    const auto& [target, unit, fallbacks, messages] = units[i];
    objects.push_back(unit.language == Language::cuda
                          ? add_cuda_unit(graph, units[i], answers[i],
                                          includes_framework(target.cell.project->root, unit))
                          : add_host_steps(graph, target, unit));
    if (objects.back().step + 1 != graph.size())
      throw std::logic_error("a unit's last step must make its object");
    if (const Step& last = graph.back(); !last.uncached.empty() && !target.plain) {
      UnitBuild{target, unit, fallbacks}.fall_back("sharing", last.uncached);
    }
  }
  return objects;
}

void make_build_graph(BuildGraph& build, const std::vector<Target>& targets, StepCache& cache,
                      const RunOptions& options) {
  std::vector<UnitRequest> units;
  std::vector<size_t> owners;
  for (size_t t = 0; t < targets.size(); ++t) {
    if (!compiles_units(targets, t)) continue;
    for (const Unit& unit : targets[t].binary.units)
      units.push_back({targets[t], unit, build.fallbacks, build.messages});
    owners.resize(units.size(), t);
  }
  const std::vector<Output> objects = add_units(build.steps, units, cache, options);
  build.objects.resize(targets.size());
  for (size_t i = 0; i < objects.size(); ++i) build.objects[owners[i]].push_back(objects[i]);
  add_links(build, targets, cache.digests());
}

void make_link_graph(BuildGraph& build, const std::vector<Target>& targets, FileDigests& digests) {
  build.objects.resize(targets.size());
  for (size_t t = 0; t < targets.size(); ++t) {
    if (!compiles_units(targets, t)) continue;
    const StepId all = add_step(build.steps, new_step(targets[t], "objects", ""));
    for (size_t u = 0; u < targets[t].binary.units.size(); ++u)
      build.objects[t].push_back({all, u});
  }
  add_links(build, targets, digests);
}

}  // namespace km

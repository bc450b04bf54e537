#include "pipeline/build_graph.hpp"

#include "plan/sharing.hpp"

namespace km {
namespace {

std::vector<CellBinary> linked_targets(const Goal& goal) {
  std::vector<CellBinary> linked;
  for (const CellBinary& other : goal.cell.binaries) {
    if (contains(goal.binary.spec->link.targets, other.spec->name)) linked.push_back(other);
  }
  return linked;
}

// Cells that differ only in what a binary does not use, such as the Python, have it in common.
const Goal* first_like(const std::vector<Goal>& goals, const Goal& goal) {
  const BinarySpec* spec = goal.binary.spec;
  if (goal.binary.units.empty() || (spec->in_variant && !goal.cell.python)) return &goal;
  return &*std::ranges::find_if(goals, [&](const Goal& other) {
    return other.binary == goal.binary && other.cell.project == goal.cell.project &&
           other.id == goal.id &&
           ((!spec->in_variant && spec->link.targets.empty()) ||
            (other.cell.flavor() == goal.cell.flavor() &&
             linked_targets(other) == linked_targets(goal)));
  });
}

// The libraries of its cell that it links to, which come before it.
std::vector<Sibling> siblings_of(const BuildGraph& build, const std::vector<Goal>& goals,
                                 const Goal& goal) {
  std::vector<Sibling> siblings;
  const BinarySpec* spec = goal.binary.spec;
  for (size_t i = 0; &goals[i] != &goal; ++i) {
    const Goal& other = goals[i];
    if (other.binary.units.empty() || other.binary.spec->in_variant ||
        !contains(spec->link.targets, other.binary.spec->name) ||
        other.cell.project != goal.cell.project || other.cell.name() != goal.cell.name())
      continue;
    siblings.push_back({&other.binary, build.libraries[i]->library,
                        build.objects[first_like(goals, other) - goals.data()]});
  }
  return siblings;
}

void add_links(BuildGraph& build, const std::vector<Goal>& goals, FileDigests& digests) {
  for (size_t t = 0; t < goals.size(); ++t) {
    const Goal& goal = goals[t];
    if (!build.objects[t].empty()) {
      build.libraries.emplace_back(add_link_steps(build.steps, goal, build.objects[t],
                                                  siblings_of(build, goals, goal), digests));
    } else if (const Goal* first = first_like(goals, goal); first != &goal) {
      build.libraries.push_back(build.libraries[first - goals.data()]);
    } else {
      build.libraries.emplace_back();
    }
  }
}

}  // namespace

bool compiles_units(const std::vector<Goal>& goals, size_t goal) {
  const Goal& own = goals[goal];
  return !own.binary.units.empty() && first_like(goals, own) == &own;
}

size_t count_units(const std::vector<Goal>& goals) {
  size_t count = 0;
  for (size_t t = 0; t < goals.size(); ++t)
    count += compiles_units(goals, t) ? goals[t].binary.units.size() : 0;
  return count;
}

void make_build_graph(BuildGraph& build, const std::vector<Goal>& goals, StepCache& cache,
                      const RunOptions& options) {
  const auto includes_framework = framework_forecast();
  std::vector<Compile> units;
  std::vector<size_t> owners;
  for (size_t t = 0; t < goals.size(); ++t) {
    if (!compiles_units(goals, t)) continue;
    for (const Unit& unit : goals[t].binary.units)
      units.push_back(compile_of(goals[t], unit, includes_framework, build.notes));
    owners.resize(units.size(), t);
  }
  const std::vector<Output> objects = add_compiles(build.steps, units, cache, options);
  build.objects.resize(goals.size());
  for (size_t i = 0; i < objects.size(); ++i) build.objects[owners[i]].push_back(objects[i]);
  add_links(build, goals, cache.digests());
}

void make_link_graph(BuildGraph& build, const std::vector<Goal>& goals, FileDigests& digests) {
  build.objects.resize(goals.size());
  for (size_t t = 0; t < goals.size(); ++t) {
    if (!compiles_units(goals, t)) continue;
    const StepId all = add_step(build.steps, new_step(goals[t], "objects", ""));
    for (size_t u = 0; u < goals[t].binary.units.size(); ++u) build.objects[t].push_back({all, u});
  }
  add_links(build, goals, digests);
}

}  // namespace km

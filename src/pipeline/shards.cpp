#include "pipeline/shards.hpp"

#include <numeric>
#include <set>

#include "base/hash.hpp"
#include "engine/partition.hpp"
#include "plan/sharing.hpp"

namespace km {
namespace {

constexpr int kHostPart = 0;

// For each goal, one for each unit.
std::vector<std::vector<Sharing>> sharing_by_goal(const std::vector<Goal>& goals) {
  std::vector<std::vector<Sharing>> all;
  while (all.size() < goals.size()) {
    const Project* project = goals[all.size()].cell.project;
    std::vector<Cell> cells;
    for (size_t t = all.size(); t < goals.size() && goals[t].cell.project == project;
         t += std::max<size_t>(1, cells.back().binaries.size())) {
      cells.push_back(goals[t].cell);
    }
    const auto forecast = forecast_sharing(cells);
    for (size_t c = 0; c < cells.size(); ++c) {
      if (!cells[c].compiled()) all.emplace_back();
      auto next = forecast[c].begin();
      for (const CellBinary& binary : cells[c].binaries) {
        all.emplace_back(next, next + std::ssize(binary.units));
        next += std::ssize(binary.units);
      }
    }
  }
  return all;
}

// By part. Weights are guesses: measured times differ from machine to machine, and the division
// must not.
std::map<int, Chore> chores_of(const Goal& goal, const Unit& unit, const Sharing& sharing,
                               bool verify) {
  const CellBinary& binary = goal.binary;
  const Project& project = *goal.cell.project;
  std::error_code missing;
  const uint64_t bytes = fs::file_size(goal.cell.source_root() / unit.path, missing);
  const uint64_t scale = 16 + (missing ? 0 : std::min<uint64_t>(bytes >> 10, 512));
  const bool cuda = unit.language == Language::cuda;
  const bool framework = sharing.framework_headers;

  const std::string source =
      join({project.name, unit.path, cuda ? binary.needs.cuda->str() : binary.needs.cpu}, "\n");
  Strings flags = unit.flags;
  append(flags, binary.spec->defines);
  const std::string settings = join(flags, "\n");
  const std::string dialect = fmt::format("{}\n{} {}", settings, binary.needs.cpu, binary.standard);
  const std::string first_cell =
      sharing.object_with.empty() ? goal.cell.name() : sharing.object_with;
  const std::string object = dialect + (framework ? first_cell : "");
  if (!cuda) {
    const uint64_t seconds = framework ? 15 : unit.language == Language::c ? 1 : 3;
    return {{kHostPart, {{source, object, ""}, object, seconds * scale}}};
  }

  // Cutting needs the host pass's text, which each shard would have to make.
  const Shortcuts& shortcuts = goal.shortcuts;
  const bool cut = (shortcuts.narrowing || shortcuts.slicing) && (framework || shortcuts.always);
  std::map<int, Chore> chores{
      {kHostPart, {{source, settings, ""}, object, (framework ? 30 : 7) * scale}}};
  for (const Arch& arch : unit.archs) {
    const std::string part = std::to_string(arch.number);
    Chore& chore = chores[arch.number];
    chore = {{source, settings, cut || verify ? "" : part},
             fmt::format("{} sm_{}", dialect, part),
             chore.weight + (cut ? 4 : 10) * scale};
  }
  return chores;
}

// From a detail such as "compute_90a".
int part_of(const Step& step) {
  if (!starts_with_any(step.detail, {"compute_", "sm_"})) return kHostPart;
  return std::atoi(step.detail.c_str() + step.detail.find('_') + 1);
}

}  // namespace

ShardPlan::ShardPlan(const std::vector<Goal>& goals, unsigned count, bool verify)
    : verify_(verify) {
  const auto sharing = sharing_by_goal(goals);
  std::vector<Chore> chores;
  std::vector<std::pair<Place, int>> places;
  for (size_t t = 0; t < goals.size(); ++t) {
    const Step blank = new_step(goals[t], "", "");
    const size_t units = compiles_units(goals, t) ? goals[t].binary.units.size() : 0;
    for (size_t u = 0; u < units; ++u) {
      const Unit& unit = goals[t].binary.units[u];
      if (!verify && !reason_to_run_whole(blank, goals[t].own_flags(unit)).empty()) continue;
      for (auto& [part, chore] : chores_of(goals[t], unit, sharing[t][u], verify)) {
        chores.push_back(std::move(chore));
        places.emplace_back(Place{t, u}, part);
      }
      placements_[{t, u}].source = unit.path;
    }
  }

  const Partition division = partition(chores, count);
  loads_ = division.loads;
  std::set<std::string> rows;
  for (size_t i = 0; i < chores.size(); ++i) {
    placements_[places[i].first].shards[places[i].second] = division.owners[i];
    rows.insert(fmt::format("{}/{} {}", division.owners[i], count, join(chores[i].groups, "\n")));
  }
  digest_ = sha256_parts({rows.begin(), rows.end()}).substr(0, 12);
}

void ShardPlan::place(const BuildGraph& build) {
  place_of_.resize(build.steps.size());
  for (const auto& [place, placement] : placements_)
    mark(build.steps, build.objects[place.first][place.second].step, place);
  for (StepId id = 0; id < build.steps.size(); ++id) {
    const Step& step = build.steps[id];
    if (step.kind == "verify") mark(build.steps, id, *place_of_[step.inputs[0].from->step]);
  }
}

void ShardPlan::mark(const Graph& graph, StepId step, Place place) {
  if (place_of_[step]) return;
  place_of_[step] = place;
  for (const StepId earlier : graph[step].needs()) mark(graph, earlier, place);
}

bool ShardPlan::has_part(size_t goal, size_t unit, unsigned shard) const {
  const auto found = placements_.find({goal, unit});
  return found != placements_.end() &&
         std::ranges::any_of(found->second.shards,
                             [&](const auto& part) { return part.second == shard; });
}

std::optional<unsigned> ShardPlan::shard_of(const Step& step, size_t goal, size_t unit) const {
  if (!step.uncached.empty() && !verify_) return std::nullopt;
  const std::map<int, unsigned>& shards = placements_.at({goal, unit}).shards;
  const unsigned host = shards.at(kHostPart);
  if (std::ranges::all_of(shards, [&](const auto& part) { return part.second == host; }))
    return host;
  // Its archs are on several machines, so what needs them all is left to the last build.
  if (is_one_of(step.kind, {"fatbinary", "host"})) return std::nullopt;
  const auto found = shards.find(part_of(step));
  return found == shards.end() ? host : found->second;
}

Share ShardPlan::share(unsigned shard) const {
  return [this, shard](const Step& step, StepId planned) {
    const std::optional<Place>& place = place_of_[planned];
    return place && shard_of(step, place->first, place->second) == shard;
  };
}

Strings ShardPlan::sources(unsigned shard) const {
  std::set<std::string> paths;
  for (const auto& [place, placement] : placements_) {
    for (const auto& [part, owner] : placement.shards) {
      if (owner == shard) paths.insert(placement.source);
    }
  }
  return {paths.begin(), paths.end()};
}

double ShardPlan::fraction(unsigned shard) const {
  const uint64_t total = std::accumulate(loads_.begin(), loads_.end(), uint64_t{0});
  return total == 0 ? 0 : static_cast<double>(loads_[shard]) / static_cast<double>(total);
}

}  // namespace km

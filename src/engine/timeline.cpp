#include "engine/timeline.hpp"

#include <unordered_map>

#include "engine/step_key.hpp"

namespace km {
namespace {

// By step: the turn that settled it last, among those visited.
using Settled = std::unordered_map<const Step*, size_t>;

std::optional<size_t> turn_of(const Settled& settled, const Graph& graph, StepId id) {
  while (graph[id].replaced_by) id = *graph[id].replaced_by;
  const auto found = settled.find(&graph[id]);
  return found == settled.end() ? std::nullopt : std::optional(found->second);
}

// Equal outputs alone prove nothing, as checks have none. Nor does an equal key: it has a result
// for each state of the headers.
std::string identity(const Turn& turn, const std::vector<Turn>& turns, const Graph& graph,
                     const Settled& settled) {
  Strings inputs;
  for (const Input& input : turn.step->inputs) {
    const auto from = input.from ? turn_of(settled, graph, input.from->step) : std::nullopt;
    const bool made = from && input.from->index < turns[*from].outputs.size();
    inputs.push_back(made ? turns[*from].outputs[input.from->index] : input.text);
  }
  return make_key(*turn.step, inputs).digest + join(turn.outputs, "");
}

void find_sharing(std::vector<Turn>& turns, const Graph& graph) {
  Settled settled;
  std::unordered_map<std::string, size_t> workers;
  for (size_t i = 0; i < turns.size(); ++i) {
    Turn& turn = turns[i];
    if (turn.fate == Fate::ran && turn.step->uncached.empty()) {
      workers[identity(turn, turns, graph, settled)] = i;
    } else if (turn.fate == Fate::cached && !workers.empty()) {
      if (const auto worker = workers.find(identity(turn, turns, graph, settled));
          worker != workers.end()) {
        turn.fate = Fate::shared;
        turn.source = worker->second;
      }
    }
    settled[turn.step] = i;
  }
}

std::vector<size_t> critical_path(const std::vector<Turn>& turns, const Graph& graph) {
  struct Chain {
    double seconds = 0;
    std::optional<size_t> previous;
  };
  std::vector<Chain> chains(turns.size());
  Settled settled;
  std::unordered_map<std::string, size_t> declined;  // by unit
  std::optional<size_t> longest;
  for (size_t i = 0; i < turns.size(); ++i) {
    const Turn& turn = turns[i];
    const auto follow = [&](std::optional<size_t> needed) {
      if (needed && chains[*needed].seconds > chains[i].seconds) {
        chains[i] = {chains[*needed].seconds, needed};
      }
    };
    follow(turn.source);
    // A fallback starts once a trial of its unit has failed.
    const std::string unit = turn.step->unit_id();
    if (const auto failed = declined.find(unit);
        failed != declined.end() && turns[failed->second].end <= turn.start)
      follow(failed->second);
    if (turn.fate == Fate::declined) declined[unit] = i;
    for (const StepId id : turn.step->needs()) follow(turn_of(settled, graph, id));
    chains[i].seconds += turn.seconds();
    if (!longest || chains[i].seconds > chains[*longest].seconds) longest = i;
    settled[turn.step] = i;
  }
  std::vector<size_t> path;
  for (auto at = longest; at; at = chains[*at].previous) {
    if (turns[*at].lane) path.push_back(*at);
  }
  std::ranges::reverse(path);
  return path;
}

}  // namespace

std::string_view name_of(Fate fate) {
  switch (fate) {
    case Fate::ran:
      return "ran";
    case Fate::shared:
      return "shared";
    case Fate::cached:
      return "cached";
    case Fate::failed:
      return "failed";
    case Fate::declined:
      return "declined";
    case Fate::stopped:
      break;
  }
  return "stopped";
}

void connect_turns(Timeline& timeline, const Graph& graph) {
  find_sharing(timeline.turns, graph);
  timeline.critical_path = critical_path(timeline.turns, graph);
}

}  // namespace km

#include "engine/partition.hpp"

#include <map>
#include <numeric>
#include <set>

namespace km {
namespace {

struct Lot {
  Strings name;  // the groups that its chores have in common
  std::vector<size_t> chores;
  uint64_t weight = 0;
  unsigned owner = 0;
};

// Its parts, by the widest group in which its chores differ; itself if they differ in none.
std::vector<Lot> parts_of(const Lot& lot, const std::vector<Chore>& chores) {
  const auto depth = std::ssize(chores[lot.chores[0]].groups);
  std::map<Strings, std::vector<size_t>> members;
  for (auto level = std::ssize(lot.name) + 1; members.size() < 2 && level <= depth; ++level) {
    members.clear();
    for (const size_t index : lot.chores) {
      const Strings& groups = chores[index].groups;
      members[{groups.begin(), groups.begin() + level}].push_back(index);
    }
    if (lot.name.empty()) break;
  }
  if (members.empty()) return {lot};
  std::vector<Lot> parts;
  for (auto& [name, indices] : members) {
    std::map<std::string_view, uint64_t> distinct;
    for (const size_t index : indices) {
      uint64_t& weight = distinct[chores[index].work];
      weight = std::max(weight, chores[index].weight);
    }
    parts.push_back({name, std::move(indices)});
    for (const auto& [work, weight] : distinct) parts.back().weight += weight;
  }
  return parts;
}

// The heaviest first, each to the machine that has least. Leaves `lots` in that order.
std::vector<uint64_t> deal_lots(std::vector<Lot>& lots, unsigned machines) {
  std::ranges::sort(lots, [](const Lot& a, const Lot& b) {
    return a.weight != b.weight ? a.weight > b.weight : a.name < b.name;
  });
  std::vector<uint64_t> loads(machines);
  std::set<std::pair<uint64_t, unsigned>> by_load;
  for (unsigned machine = 0; machine < machines; ++machine) by_load.emplace(0, machine);
  for (Lot& lot : lots) {
    lot.owner = by_load.extract(by_load.begin()).value().second;
    by_load.emplace(loads[lot.owner] += lot.weight, lot.owner);
  }
  return loads;
}

}  // namespace

Partition partition(const std::vector<Chore>& chores, unsigned machines) {
  Partition result{std::vector<unsigned>(chores.size()), std::vector<uint64_t>(machines)};
  if (chores.empty()) return result;
  Lot all{.chores = std::vector<size_t>(chores.size())};
  std::iota(all.chores.begin(), all.chores.end(), 0);
  std::vector<Lot> lots = parts_of(all, chores);
  while (true) {
    result.loads = deal_lots(lots, machines);
    const uint64_t total = std::accumulate(result.loads.begin(), result.loads.end(), uint64_t{0});
    // Each machine with a tenth more than its due has its heaviest divisible lot divided.
    std::set<unsigned> relieved;
    std::vector<Lot> finer;
    for (const Lot& lot : lots) {
      const bool over = result.loads[lot.owner] * machines * 10 > total * 11;
      const std::vector<Lot> parts =
          over && !relieved.contains(lot.owner) ? parts_of(lot, chores) : std::vector{lot};
      if (parts.size() > 1) relieved.insert(lot.owner);
      append(finer, parts);
    }
    if (relieved.empty()) break;
    lots = std::move(finer);
  }
  for (const Lot& lot : lots) {
    for (const size_t index : lot.chores) result.owners[index] = lot.owner;
  }
  return result;
}

}  // namespace km

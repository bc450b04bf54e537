// A binary may have thousands of units, but few lists of flags, and each is slow to parse.
#pragma once

#include <functional>

#include "plan/cell.hpp"

namespace km {

// The first of each run of units with one language and the same flags. `unit_of` gives the address
// of an item's unit.
template <class Items, class UnitOf>
std::vector<const Unit*> one_for_each_flags(const Items& items, UnitOf unit_of) {
  std::vector<const Unit*> firsts;
  for (const auto& item : items) {
    const Unit* unit = std::invoke(unit_of, item);
    if (firsts.empty() || unit->language != firsts.back()->language ||
        unit->flags != firsts.back()->flags) {
      firsts.push_back(unit);
    }
  }
  return firsts;
}

inline std::vector<const Unit*> one_for_each_flags(const std::vector<Unit>& units) {
  return one_for_each_flags(units, [](const Unit& unit) { return &unit; });
}

}  // namespace km

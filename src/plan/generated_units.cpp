#include "plan/generated_units.hpp"

#include "plan/binaries.hpp"
#include "project/source_tree.hpp"

namespace km {
namespace {

[[noreturn]] void refuse_unmatched(const Cell& cell, const StandIn& stand_in,
                                   const Strings& paths) {
  const Generator& generator = *std::ranges::find_if(
      cell.project->generators.all, [&](auto& one) { return one.may_make(stand_in.pattern); });
  Strings own = paths;
  std::erase_if(own, [&](auto& path) { return !generator.makes(path); });
  generator.origin.fail(
      fmt::format("wrote no source that matches {} for {}", stand_in.pattern, cell.name()),
      own.empty() ? "put the pattern into a source group for the archs that have such files"
                  : "correct `sources`; it wrote " + some_of(own));
}

}  // namespace

std::optional<Archs> generator_archs(const Generator& generator, const Cell& cell) {
  if (!cell.compiled()) return std::nullopt;
  if (!generator.mentions("{archs}")) return Archs();
  const Strings own = cell.project->generators.cuda_stand_ins(generator);
  Archs archs;
  for (const CellBinary& binary : cell.binaries) {
    for (const Unit& unit : binary.units) {
      if (unit.language != Language::cuda || (!own.empty() && !contains(own, unit.path))) continue;
      append_new(archs, binary.archs_of(unit));
    }
  }
  return archs.empty() ? std::nullopt : std::optional(merge_archs(archs));
}

void add_generated_units(Cell& cell, const Strings& paths) {
  const auto& stand_ins = cell.project->generators.stand_ins;
  for (CellBinary& binary : cell.binaries) {
    std::vector<Unit> units;
    std::unordered_map<std::string, size_t> places;
    const Value& origin = binary.spec->main().origin;
    for (const Unit& unit : binary.units) {
      const auto stand_in = stand_ins.find(unit.path);
      if (stand_in == stand_ins.end()) {
        add_unit(units, places, unit, origin);
        continue;
      }
      const auto matches = [&](const std::string& path) { return stand_in->second.matches(path); };
      for (const std::string& path : paths) {
        if (!matches(path)) continue;
        Unit made = unit;
        made.path = path;
        add_unit(units, places, std::move(made), origin);
      }
      // The pattern may be for the project's own files as well.
      if (std::ranges::none_of(units, matches, &Unit::path))
        refuse_unmatched(cell, stand_in->second, paths);
    }
    binary.units = std::move(units);
  }
}

}  // namespace km

#include "plan/arch_coverage.hpp"

#include "base/error.hpp"

namespace km {

// Flags ask for each of their archs. The project's own list is for its whole matrix, and so is held
// only to that. An image's list is for any project, so one that has its own need not serve it all.
void require_archs_served(const Project& project, const Table& table, const Selection& selection,
                          const Matrix& matrix) {
  const Axes& asked = selection.axes;
  const bool whole = asked.cuda.empty() && asked.torch.empty() && asked.cpus.empty() &&
                     selection.variants.empty() && selection.targets.empty() && !selection.host;
  const Archs wanted =
      merge_archs(asked.archs.empty() && whole ? project.matrix.archs : asked.archs);
  Archs served;
  Strings reasons;
  for (const LeftOut& entry : matrix.left_out) {
    if (has(entry.reason, kLacksArchs)) append_new(reasons, {entry.reason});
  }
  bool device_code = !reasons.empty();
  for (const Cell& cell : matrix.cells) {
    append_new(served, cell.served);
    for (const CellBinary& binary : cell.binaries)
      device_code |= std::ranges::count(binary.units, Language::cuda, &Unit::language) > 0;
  }
  if (!device_code) return;
  for (const Arch& arch : wanted) {
    if (contains(served, arch)) continue;
    bool unlisted = false;
    for (const Cell& cell : matrix.cells) {
      for (const ArchGap& gap : cell.gaps) {
        if (gap.arch != arch) continue;
        append_new(reasons, {gap.note});
        unlisted |= gap.unlisted;
      }
    }
    if (unlisted && selection.ambient_archs && !served.empty()) continue;
    const auto able = std::ranges::find_if(
        table.cuda, [&](const auto& entry) { return entry.second.supports(arch); });
    throw InputError(
        fmt::format("no build of {} would have code for the arch {}\n  {}", project.name,
                    arch.str(), join(reasons, "\n  ")),
        unlisted ? "add it to the project's own archs, or ask for others with --archs"
        : able == table.cuda.end()
            ? "no toolkit in the version table has it; ask for others with --archs"
            : fmt::format(
                  "CUDA {} has it: choose a toolkit with --cuda, or other archs with --archs",
                  able->first.str()));
  }
}

}  // namespace km

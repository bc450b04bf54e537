#include "plan/arch_coverage.hpp"

#include <set>

#include "base/error.hpp"

namespace km {
namespace {

std::string toolkit_hint(const Table& table, const Arch& arch, const char* choose,
                         const char* drop) {
  const auto has_it = [&](const auto& entry) { return entry.second.supports(arch); };
  // Rather one of those that are still in use.
  auto able = std::find_if(table.cuda.lower_bound(table.tvm_ffi_cuda[0]), table.cuda.end(), has_it);
  if (able == table.cuda.end()) able = std::ranges::find_if(table.cuda, has_it);
  return able == table.cuda.end()
             ? fmt::format("no toolkit in the version table has it; {}", drop)
             : fmt::format("CUDA {} has it: {}, or {}", able->first.str(), choose, drop);
}

void require_list_served(const SourceGroup& group, const char* key, const Table& table,
                         const std::set<Version>& toolkits) {
  if (!group.archs || !has_cuda_files(group) ||
      (group.min_cuda && group.min_cuda->series() > *toolkits.rbegin()))
    return;
  Archs built;
  Strings names;
  for (const Version& cuda : toolkits) {
    if (group.min_cuda && group.min_cuda->series() > cuda) continue;
    names.push_back(cuda.str());
    for (const Arch& arch : *group.archs) {
      if (table.cuda.at(cuda).supports(arch)) built.push_back(arch);
    }
  }
  for (const Arch& arch : *group.archs) {
    if (any_runs(built, arch)) continue;
    (group.origin.find(key) ? group.origin.find(key) : group.origin)
        .fail(fmt::format("has the arch {}, which no build would serve: CUDA {} {} it", arch.str(),
                          join(names, ", "), kLacksArchs),
              toolkit_hint(table, arch, "add that to `matrix.cuda`",
                           "remove the arch, or list those that you want in `matrix.archs`"));
  }
}

// A target's list asks for its archs of the project's whole matrix. A kernel table's is written for
// whichever toolkits a builder has, so it asks only once the project names its own.
void require_lists_served(const Project& project, const Table& table, const Selection& selection,
                          const Matrix& matrix, bool whole) {
  const bool own_toolkits = !project.matrix.cuda.empty();
  std::set<Version> toolkits;
  for (const Cell& cell : matrix.cells) {
    if (cell.needs.cuda) toolkits.insert(*cell.needs.cuda);
  }
  if (toolkits.empty() || !(whole || own_toolkits)) return;
  for (const Version& cuda : project.matrix.cuda) toolkits.insert(cuda.series());
  if (!std::ranges::all_of(toolkits, [&](auto& cuda) { return table.cuda.contains(cuda); })) return;
  for (const SourceGroup* group : project.kernels_of("cuda")) {
    if (own_toolkits) require_list_served(*group, "cuda-capabilities", table, toolkits);
  }
  for (const BinarySpec& target : project.targets) {
    std::set<Version> own;
    for (const Cell& cell : matrix.cells) {
      for (const Version& cuda : toolkits) {
        if (target.is_for({.backend = "cuda", .cuda = cuda, .cpu = cell.variant.cpu}))
          own.insert(cuda);
      }
    }
    if (selection.product != Product::hub && !own.empty() &&
        (selection.targets.empty() || contains(selection.targets, target.name)))
      require_list_served(target.main(), "archs", table, own);
  }
}

// A group is left out quietly where its archs are not built, which would hide a mistyped one.
void require_known_archs(const SourceGroup& group, const Table& table) {
  Strings known;
  for (const auto& [version, series] : table.cuda) append_new(known, to_strings(series.gpus()));
  for (const Arch& arch : group.archs.value_or(Archs{})) {
    const auto has_it = [&](const auto& entry) { return entry.second.supports(arch); };
    if (std::ranges::any_of(table.cuda, has_it)) continue;
    (group.origin.find("archs") ? group.origin.find("archs") : group.origin)
        .fail(fmt::format("has the arch {}, which no toolkit in the version table has", arch.str()),
              "choose from: " + join(known, ", "));
  }
}

}  // namespace

// Flags ask for each of their archs. The project's own list is for its whole matrix, and so is held
// only to that. An image's list is for any project, so one that has its own need not serve it all.
void require_archs_served(const Project& project, const Table& table, const Selection& selection,
                          const Matrix& matrix) {
  for (const BinarySpec& target : project.targets) {
    for (const SourceGroup& group : target.tables()) {
      if (!selection.host) require_known_archs(group, table);
    }
  }
  const Axes& asked = selection.axes;
  const bool whole = asked.cuda.empty() && asked.torch.empty() && asked.cpus.empty() &&
                     selection.variants.empty() && selection.targets.empty() && !selection.host;
  if (asked.archs.empty() && project.matrix.archs.empty())
    return require_lists_served(project, table, selection, matrix, whole);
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
    const std::string origin =
        asked.archs.empty() ? project.matrix_origin.find("archs").where() + ": " : "";
    throw InputError(fmt::format("{}no build of {} would have code for the arch {}\n  {}", origin,
                                 project.name, arch.str(), join(reasons, "\n  ")),
                     unlisted ? "add it to the project's own archs, or ask for others with --archs"
                              : toolkit_hint(table, arch, "choose a toolkit with --cuda",
                                             "ask for other archs with --archs"));
  }
}

}  // namespace km

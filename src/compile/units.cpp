#include "compile/units.hpp"

#include "compile/commands.hpp"

namespace km {
namespace {

std::optional<Language> language_of(const fs::path& path, bool cuda) {
  if (!is_source(path)) return std::nullopt;
  if (path.extension() == ".cu") return cuda ? std::optional(Language::cuda) : std::nullopt;
  return path.extension() == ".c" ? Language::c : Language::cxx;
}

Archs supported_archs(Archs archs, const CudaSeries& toolkit, Cell& cell) {
  std::erase_if(archs, [&](const Arch& arch) {
    if (toolkit.supports(arch)) return false;
    append_new(cell.notes, {fmt::format("arch {} is left out: CUDA {} cannot compile for it",
                                        arch.str(), cell.needs.cuda->str())});
    return true;
  });
  return archs;
}

Archs archs_of(const SourceTable& table, Cell& cell, const CudaSeries& toolkit,
               const Archs& wanted) {
  const Archs& defaults = toolkit.archs;
  if (!table.archs) return wanted.empty() ? defaults : wanted;
  Archs own = select_archs(*table.archs, defaults);
  // The user may want an arch that the toolkit has but its default list lacks.
  append(own, select_archs(*table.archs, wanted));
  own = supported_archs(own, toolkit, cell);
  if (own.empty()) {
    table.origin.find("cuda-capabilities")
        .fail(fmt::format("has no arch that is built with CUDA {} ({})", cell.needs.cuda->str(),
                          join(to_strings(defaults), ", ")),
              "add one, set `cuda-minver` on this table, or bound the toolkit in [general.cuda]");
  }
  return wanted.empty() ? own : narrow_archs(merge_archs(own), wanted);
}

Strings flags_of(const SourceTable& table, Language language, const Cell& cell) {
  if (language != Language::cuda) return language == Language::cxx ? table.cxx_flags : Strings{};
  Strings flags = table.cuda_flags;
  if (*cell.needs.cuda < Version(12, 8)) {
    std::erase_if(flags,
                  [](const auto& flag) { return has(flag, "-static-global-template-stub"); });
  }
  return flags;
}

void add_cutlass(Cell& cell, const SourceTable& table) {
  for (const std::string& name : table.depends) {
    if (!name.starts_with("cutlass_")) continue;
    if (!cell.needs.cutlass.empty() && cell.needs.cutlass != name) {
      table.origin.find("depends").fail(
          fmt::format("has {}, but another table of this backend has {}", name, cell.needs.cutlass),
          "all tables share one library and one include path: choose one version");
    }
    cell.needs.cutlass = name;
  }
}

// nvcc pastes these paths into shell commands, between double quotes. It splits folders at commas,
// and puts a backslash before their apostrophes.
void require_nvcc_can_name(const Unit& unit, const Value& origin) {
  const auto require = [&](const std::string& path, const char* forbidden) {
    const size_t at = path.find_first_of(forbidden);
    if (at == std::string::npos) return;
    origin.fail(fmt::format("names {}, but nvcc misreads a path that holds {}", path, path[at]),
                "rename it; the path of the project's own folder may hold anything");
  };
  if (unit.language != Language::cuda) return;
  require(unit.path, "$`\"");
  for (const std::string& folder : unit.include) require(folder, "$`\",'");
}

// Unlike a kernel table's, a target's archs are built as they are listed.
Archs archs_of(const TargetSpec& target, Cell& cell, const CudaSeries& toolkit,
               const Archs& wanted) {
  if (!target.archs) return wanted.empty() ? toolkit.archs : supported_archs(wanted, toolkit, cell);
  const Archs own = supported_archs(*target.archs, toolkit, cell);
  return wanted.empty() ? own : narrow_archs(own, wanted);
}

}  // namespace

std::optional<std::vector<Unit>> target_units(const TargetSpec& target, Cell& cell, bool cuda,
                                              const CudaSeries& toolkit, const Archs& wanted) {
  const bool flags_name_archs = !arch_flags(target.nvcc_flags).empty();
  std::vector<Unit> units;
  for (const std::string& path : target.sources) {
    const auto language = language_of(path, cuda);
    if (!language) continue;
    Unit unit{path, *language, target.include,
              language == Language::c     ? target.c_flags
              : language == Language::cxx ? target.cxx_flags
                                          : target.nvcc_flags};
    // As with Torch's builder, such flags replace the default list.
    if (language == Language::cuda && (target.archs || !flags_name_archs)) {
      unit.archs = archs_of(target, cell, toolkit, wanted);
      if (unit.archs.empty()) return std::nullopt;
    }
    require_nvcc_can_name(unit, target.origin);
    units.push_back(std::move(unit));
  }
  return units;
}

void add_hub_library(Cell& cell, int standard, const CudaSeries& toolkit, const Archs& wanted) {
  std::vector<Unit> units;
  const Archs usable = cell.needs.cuda ? supported_archs(wanted, toolkit, cell) : Archs{};
  std::vector<const SourceTable*> tables = cell.project->kernels_of(cell.variant.backend);
  tables.insert(tables.begin(), &cell.project->binding);
  std::map<std::string, size_t> by_path;
  for (const SourceTable* table : tables) {
    if (table->cuda_minver && cell.needs.cuda < table->cuda_minver->series()) {
      cell.notes.push_back(fmt::format("[kernel.{}] is left out: it needs CUDA {}", table->label,
                                       table->cuda_minver->str()));
      continue;
    }
    add_cutlass(cell, *table);
    const Archs archs = cell.needs.cuda ? archs_of(*table, cell, toolkit, usable) : Archs{};
    for (const std::string& path : table->src) {
      const auto language = language_of(path, cell.needs.cuda.has_value());
      if (!language && path.ends_with(".cu")) {
        cell.notes.push_back(path + " is left out: this is not a CUDA variant");
      }
      if (!language) continue;
      const auto [place, fresh] = by_path.try_emplace(path, units.size());
      if (fresh) units.push_back({path, *language});
      Unit& unit = units[place->second];
      append_new(unit.include, table->include);
      // Flags come in pairs such as `-Xptxas -v`, so they cannot be merged one by one.
      const Strings flags = flags_of(*table, *language, cell);
      if (flags != unit.flags) append(unit.flags, flags);
      if (*language == Language::cuda) append(unit.archs, archs);
      unit.archs = merge_archs(unit.archs);
      require_nvcc_can_name(unit, table->origin);
    }
  }
  if (units.empty()) {
    tables.back()->origin.find("src").fail(
        fmt::format("leaves {} with no file to compile", cell.variant.name()),
        "list a .cpp, .c or .cu file");
  }
  Needs needs = cell.needs;
  if (needs.torch) needs.tvm_ffi.reset();
  cell.binaries.push_back({.needs = needs, .standard = standard, .units = std::move(units)});
}

}  // namespace km

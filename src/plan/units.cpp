#include "plan/units.hpp"

#include "plan/arch_choice.hpp"

namespace km {
namespace {

std::optional<Language> language_of(const fs::path& path, bool cuda) {
  if (!is_source(path)) return std::nullopt;
  if (path.extension() == ".cu") return cuda ? std::optional(Language::cuda) : std::nullopt;
  return path.extension() == ".c" ? Language::c : Language::cxx;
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

// Returns the table's CUTLASS, if it names one.
std::string add_depends(Cell& cell, const SourceTable& table) {
  std::string cutlass;
  for (const std::string& name : table.depends) {
    if (!name.starts_with("cutlass_") && name != kStableAbiShim) continue;
    append_new(cell.needs.depends, {name});
    if (name == kStableAbiShim) continue;
    if (!cutlass.empty() && cutlass != name) {
      table.origin.find("depends").fail(fmt::format("has both {} and {}", cutlass, name),
                                        "choose one for each table");
    }
    cutlass = name;
  }
  return cutlass;
}

// Files of a table that names none see the first. All end up in one library, whose linker would
// keep one of two templates with the same name, so the other versions get their own namespaces.
void separate_cutlass_versions(Strings& depends, std::vector<Unit>& units) {
  std::ranges::stable_partition(depends, [](const auto& name) { return name != kStableAbiShim; });
  if (depends.empty() || depends[0] == kStableAbiShim) return;
  for (Unit& unit : units) {
    if (unit.cutlass.empty()) unit.cutlass = depends[0];
    if (unit.cutlass == depends[0]) continue;
    append(unit.flags, {"-Dcutlass=" + unit.cutlass, "-Dcute=cute_of_" + unit.cutlass});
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

}  // namespace

std::optional<std::vector<Unit>> target_units(const TargetSpec& target, Cell& cell, bool cuda,
                                              const CudaSeries& toolkit, const Archs& wanted) {
  std::optional<Archs> archs;
  std::vector<Unit> units;
  for (const std::string& path : target.sources) {
    const auto language = language_of(path, cuda);
    if (!language) continue;
    Unit unit{path, *language, target.include,
              language == Language::c     ? target.c_flags
              : language == Language::cxx ? target.cxx_flags
                                          : target.nvcc_flags};
    if (language == Language::cuda) {
      if (!archs) archs = ArchChooser(cell, toolkit, wanted).for_target(target);
      if (!archs) return std::nullopt;
      unit.archs = *archs;
    }
    require_nvcc_can_name(unit, target.origin);
    units.push_back(std::move(unit));
  }
  return units;
}

void add_hub_library(Cell& cell, int standard, const CudaSeries& toolkit, const Archs& wanted) {
  std::vector<Unit> units;
  std::vector<const SourceTable*> tables = cell.project->kernels_of(cell.variant.backend);
  tables.insert(tables.begin(), &cell.project->binding);
  std::map<std::string, size_t> by_path;
  for (const SourceTable* table : tables) {
    if (table->cuda_minver && cell.needs.cuda < table->cuda_minver->series()) {
      cell.notes.push_back(fmt::format("[kernel.{}] is left out: it needs CUDA {}", table->label,
                                       table->cuda_minver->str()));
      continue;
    }
    const std::string cutlass = add_depends(cell, *table);
    const Archs archs =
        cell.needs.cuda ? ArchChooser(cell, toolkit, wanted).for_table(*table) : Archs{};
    for (const std::string& path : table->src) {
      const auto language = language_of(path, cell.needs.cuda.has_value());
      if (!language && path.ends_with(".cu")) {
        cell.notes.push_back(path + " is left out: this is not a CUDA variant");
      }
      if (!language) continue;
      const auto [place, fresh] = by_path.try_emplace(path, units.size());
      if (fresh) units.push_back({path, *language});
      Unit& unit = units[place->second];
      if (unit.cutlass.empty()) unit.cutlass = cutlass;
      if (!cutlass.empty() && unit.cutlass != cutlass) {
        table->origin.find("depends").fail(
            fmt::format("has {}, but another table compiles {} with {}", cutlass, path,
                        unit.cutlass),
            "a file is compiled once: list it in one table, or choose one version");
      }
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
  separate_cutlass_versions(cell.needs.depends, units);
  Needs needs = cell.needs;
  if (needs.torch) needs.tvm_ffi.reset();
  cell.binaries.push_back({.needs = needs, .standard = standard, .units = std::move(units)});
}

}  // namespace km

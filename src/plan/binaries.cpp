// A kernel and a target get their units alike: each group of sources that suits the cell gives one
// for each file. They differ where something does not suit. A kernel goes without that table, with
// a note, since its binding chooses at compile time. So does a target without one of its
// groups, but it is skipped whole if its own settings do not suit.
#include "plan/binaries.hpp"

#include "base/error.hpp"
#include "plan/arch_choice.hpp"

namespace km {
namespace {

std::optional<Language> language_of(std::string_view path, bool cuda) {
  // A path of one part is far quicker to make.
  if (!is_source(path.substr(path.rfind('/') + 1))) return std::nullopt;
  if (path.ends_with(".cu")) return cuda ? std::optional(Language::cuda) : std::nullopt;
  return path.ends_with(".c") ? Language::c : Language::cxx;
}

bool is_too_old(const Cell& cell, const SourceGroup& group) {
  return group.min_cuda && cell.needs.cuda && *cell.needs.cuda < group.min_cuda->series();
}

Strings flags_of(const SourceGroup& table, Language language, const Cell& cell) {
  if (language != Language::cuda)
    return language == Language::cxx ? table.cxx_flags : table.c_flags;
  Strings flags = table.nvcc_flags;
  if (*cell.needs.cuda < Version(12, 8)) {
    std::erase_if(flags,
                  [](const auto& flag) { return has(flag, "-static-global-template-stub"); });
  }
  return flags;
}

// Returns the table's CUTLASS, if it names one.
std::string add_depends(Needs& needs, const SourceGroup& table) {
  std::string cutlass;
  for (const std::string& name : table.depends) {
    if (!name.starts_with("cutlass_") && name != kStableAbiShim) continue;
    append_new(needs.depends, {name});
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

class UnitMaker {
 public:
  UnitMaker(CellBinary& binary, Cell& cell, const BinaryChoices& choices)
      : binary_(binary),
        spec_(*binary.spec),
        cell_(cell),
        choices_(choices),
        cuda_(spec_.cuda && cell.needs.cuda) {}

  // False if the toolkit can compile for none of a target's archs.
  bool add_all() {
    size_t files = 0;
    for (const SourceGroup& group : spec_.groups) files += group.files.size();
    binary_.units.reserve(files);
    places_.reserve(files);
    if (cuda_) binary_.gpus = choices_.toolkit.gpus();
    for (const SourceGroup& group : spec_.groups) {
      if (!is_one_of(group.backend, {"", cell_.variant.backend})) continue;
      const bool own = &group == &spec_.main();
      if (is_too_old(cell_, group)) {
        leave_out(group, "it needs CUDA " + group.min_cuda->str());
      } else if (spec_.in_variant || own) {
        const auto archs = archs_of(group);
        if (!archs) return false;
        add_files(group, *archs);
      } else {
        add_group(group);
      }
    }
    if (!spec_.in_variant) add_target_settings();
    return true;
  }

 private:
  void leave_out(const SourceGroup& group, const std::string& why) {
    cell_.notes.push_back(fmt::format("{} is left out: {}", group_title(spec_, group), why));
  }

  std::optional<Archs> archs_of(const SourceGroup& group) {
    if (!cuda_ || !(spec_.in_variant || has_cuda_files(group))) return Archs();
    return ArchChooser(cell_, choices_.toolkit, choices_.archs).choose(spec_, group);
  }

  void add_group(const SourceGroup& group) {
    if (!cell_.needs.cuda && (has_cuda_files(group) || group.min_cuda || group.archs)) return;
    const bool unwanted =
        group.archs && !has_cuda_files(group) &&
        !ArchChooser(cell_, choices_.toolkit, choices_.archs).would_build(*group.archs);
    const auto archs = archs_of(group);
    if (unwanted || !archs) return leave_out(group, "none of its archs is built");
    binary_.groups.push_back(group.label);
    if (!group.macro.empty()) append_new(binary_.macros, {group.macro});
    add_files(group, *archs);
  }

  void add_files(const SourceGroup& group, const Archs& archs) {
    const bool inherits = !spec_.in_variant && group.depends.empty();
    const std::string cutlass = add_depends(binary_.needs, inherits ? spec_.main() : group);
    const Archs merged = merge_archs(archs);
    for (const std::string& path : group.files) {
      if (const auto language = language_of(path, cuda_)) {
        add_unit(binary_.units, places_,
                 {path, *language, group.include, flags_of(group, *language, cell_),
                  language == Language::cuda ? merged : Archs(), cutlass},
                 group.origin);
      } else if (spec_.in_variant && path.ends_with(".cu")) {
        cell_.notes.push_back(path + " is left out: this is not a CUDA variant");
      }
    }
    if (&group == &spec_.main()) own_units_ = binary_.units.size();
  }

  // A group's flags come last and its folders first, so that it wins either way.
  void add_target_settings() {
    for (size_t i = 0; i < binary_.units.size(); ++i) {
      Unit& unit = binary_.units[i];
      Strings flags;
      for (const std::string& macro : binary_.macros) flags.push_back("-D" + macro + "=1");
      if (i >= own_units_) {
        append(flags, flags_of(spec_.main(), unit.language, cell_));
        append_new(unit.include, spec_.main().include);
        require_nvcc_can_name(unit, spec_.main().origin);
      }
      unit.flags.insert(unit.flags.begin(), flags.begin(), flags.end());
    }
  }

  CellBinary& binary_;
  const BinarySpec& spec_;
  Cell& cell_;
  const BinaryChoices& choices_;
  bool cuda_;
  std::unordered_map<std::string, size_t> places_;
  size_t own_units_ = 0;
};

const CellBinary* built_target(const Cell& cell, const std::string& name) {
  const auto found = std::ranges::find_if(cell.binaries, [&](const CellBinary& binary) {
    return !binary.spec->in_variant && binary.spec->name == name;
  });
  return found == cell.binaries.end() ? nullptr : &*found;
}

// Empty if there is none.
std::string obstacle(const BinarySpec& target, const Cell& cell) {
  const std::optional<Version>& cuda = cell.needs.cuda;
  for (const SourceGroup& group : target.groups) {
    if (!group.missing.empty()) return group.missing;
  }
  if (target.cuda && !cuda && target.backends.empty()) return "it needs CUDA";
  if (!target.has_place()) return "none of its `when` tables gives it an `output` here";
  if (is_too_old(cell, target.main()))
    return fmt::format("it needs CUDA {} or later", target.main().min_cuda->str());
  if (target.stable_abi > cell.needs.torch) {
    return fmt::format("it needs Torch {} or later", target.stable_abi->str());
  }
  for (const std::string& name : target.link.targets) {
    if (built_target(cell, name) == nullptr)
      return fmt::format("it links to {}, which is not built", name);
  }
  return {};
}

// No more than it uses, so that other cells can share it.
Needs needs_of(const BinarySpec& target, const Cell& cell, const Version& limited_python) {
  Needs needs{.cpu = cell.needs.cpu, .headers = target.headers};
  if (target.cuda) {
    needs.cuda = cell.needs.cuda;
    needs.ptxas = cell.needs.ptxas;
  }
  if (target.kind == BinaryKind::torch) needs.torch = cell.needs.torch;
  if (target.kind == BinaryKind::tvm_ffi) needs.tvm_ffi = cell.needs.tvm_ffi;
  if (target.abi3) needs.python = PythonVersion{std::max(*target.abi3, limited_python)};
  if (target.full_python() || (target.abi3 && is_free_threaded(cell.python)))
    needs.python = cell.python;
  return needs;
}

// A static library is no product of its own.
void drop_unused_archives(Cell& cell) {
  Strings used;
  for (const CellBinary& binary : cell.binaries) {
    if (!binary.spec->is_static) append_new(used, binary.spec->link.targets);
  }
  std::erase_if(cell.binaries, [&](const CellBinary& binary) {
    if (!binary.spec->is_static || contains(used, binary.spec->name)) return false;
    cell.notes.push_back(binary.spec->name + " is left out: nothing that is built links to it");
    return true;
  });
}

}  // namespace

void add_unit(std::vector<Unit>& units, std::unordered_map<std::string, size_t>& places, Unit own,
              const Value& origin) {
  require_nvcc_can_name(own, origin);
  const auto [place, fresh] = places.try_emplace(own.path, units.size());
  if (fresh) return units.push_back(std::move(own));
  Unit& unit = units[place->second];
  if (unit.cutlass.empty()) unit.cutlass = own.cutlass;
  if (!own.cutlass.empty() && unit.cutlass != own.cutlass) {
    origin.find("depends").fail(
        fmt::format("has {}, but another table compiles {} with {}", own.cutlass, own.path,
                    unit.cutlass),
        "a file is compiled once: list it in one table, or choose one version");
  }
  append_new(unit.include, own.include);
  // Flags come in pairs such as `-Xptxas -v`, so they cannot be merged one by one.
  if (own.flags != unit.flags) append(unit.flags, own.flags);
  append(unit.archs, own.archs);
  unit.archs = merge_archs(unit.archs);
}

void add_kernel(Cell& cell, const BinaryChoices& choices) {
  const BinarySpec& kernel = cell.project->kernel;
  CellBinary binary{&kernel, "", cell.needs, choices.torch_standard};
  UnitMaker(binary, cell, choices).add_all();
  if (binary.units.empty()) {
    const auto tables = cell.project->kernels_of(cell.variant.backend);
    (tables.empty() ? kernel.main() : *tables.back())
        .origin.find("src")
        .fail(fmt::format("leaves {} with no file to compile", cell.variant.name()),
              "list a .cpp, .c or .cu file");
  }
  separate_cutlass_versions(binary.needs.depends, binary.units);
  cell.needs.depends = binary.needs.depends;
  if (binary.needs.torch) binary.needs.tvm_ffi.reset();
  cell.binaries.push_back(std::move(binary));
}

void add_targets(Cell& cell, const BinaryChoices& choices) {
  for (const BinarySpec& target : cell.project->targets) {
    if (!target.is_for(cell.variant)) continue;
    if (!choices.selected.empty() && !contains(choices.selected, target.name)) {
      cell.skips.push_back({&target});
      continue;
    }
    if (std::string why = obstacle(target, cell); !why.empty()) {
      cell.skips.push_back({&target, std::move(why)});
      continue;
    }
    const Needs needs = needs_of(target, cell, choices.limited_python);
    CellBinary binary{&target, target.path(needs.cpu, cell.python.value_or(PythonVersion())), needs,
                      target.standard.value_or(needs.torch ? choices.torch_standard : 17)};
    for (const std::string& name : target.link.targets)
      append_new(binary.macros, built_target(cell, name)->macros);
    if (!UnitMaker(binary, cell, choices).add_all()) {
      cell.skips.push_back(
          {&target, fmt::format("CUDA {} can compile for none of its archs", needs.cuda->str())});
    } else if (binary.units.empty()) {
      cell.skips.push_back(
          {&target, needs.cuda ? "all its groups are left out" : "all its sources need CUDA"});
    } else {
      separate_cutlass_versions(binary.needs.depends, binary.units);
      cell.binaries.push_back(std::move(binary));
    }
  }
  drop_unused_archives(cell);
}

Strings with_linked_targets(const Project& project, Strings names) {
  Strings known;
  for (const BinarySpec& target : project.targets) append_new(known, {target.name});
  for (const std::string& name : names) {
    if (contains(known, name)) continue;
    throw InputError(fmt::format("{} has no target {}", project.name, name),
                     known.empty() ? "it has none at all: drop --targets" : suggest(name, known));
  }
  for (size_t i = project.targets.size(); i-- > 0;) {
    const BinarySpec& target = project.targets[i];
    if (contains(names, target.name)) append_new(names, target.link.targets);
  }
  return names;
}

}  // namespace km

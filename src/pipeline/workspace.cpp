#include "pipeline/workspace.hpp"

#include "audit/finding.hpp"
#include "base/console.hpp"
#include "base/error.hpp"
#include "pipeline/settings.hpp"
#include "plan/arch_choice.hpp"
#include "plan/generated_units.hpp"
#include "plan/local_selection.hpp"
#include "project/project.hpp"
#include "toolchain/newer_versions.hpp"

namespace km {
namespace {

// Among several paths, such as `examples/*`, those that are for something else are passed over.
std::optional<Project> load_one(const std::string& dir, Product product, bool among_several) {
  if (among_several && is_file(dir) && !dir.ends_with(".toml")) return std::nullopt;
  try {
    Project project = load_project(dir);
    if (product == Product::hub && !project.hub) {
      throw NoProject(fmt::format("there is no build.toml in {}", dir),
                      "`kernmill wheel` builds this project");
    }
    // For its errors, which should not wait for the compilers.
    allowed_codes(project.root);
    return project;
  } catch (const NoProject& error) {
    if (!among_several) throw;
    console::print(fmt::format("passing over a folder: {}", error.what()));
    return std::nullopt;
  }
}

// Adds what the project's own settings decide.
Selection selection_for(const Project& project, const MatrixOptions& options, Selection selection) {
  selection.tag_each_python =
      options.python_tags.empty() ? project.wheel.tag_each_python : options.python_tags == "each";
  if (project.lock_setting) {
    selection.locked = [source = read_lock_source(project.lock_setting, project.root)](
                           const std::string& cpu, const Version& python) {
      return locked_torch(source, cpu, python);
    };
  }
  const bool named = !selection.axes.python.empty() || !project.matrix.python.empty();
  if (!named && (selection.locked || has_python_axis(project, selection))) {
    selection.active_python = (selection.host ? *selection.host : probe_host(false)).python;
  }
  return selection;
}

// As with Torch's own builder. Images set it for every shell, so its use is told.
void use_arch_list(const std::list<PlannedProject>& projects, Axes& axes) {
  const auto has_cuda = [](const PlannedProject& planned) {
    return contains(planned.project.backends, "cuda");
  };
  if (std::ranges::none_of(projects, has_cuda) ||
      (!axes.backends.empty() && !contains(axes.backends, "cuda"))) {
    return;
  }
  axes.archs = archs_from_environment();
  static bool told = false;
  if (axes.archs.empty() || std::exchange(told, true)) return;
  console::print("archs from TORCH_CUDA_ARCH_LIST: " + join(to_strings(axes.archs), " "));
}

Matrix plan_learning_versions(PlannedProject& planned, const MatrixOptions& options) {
  while (true) {
    try {
      return plan_matrix(planned.project, planned.table, planned.selection);
    } catch (const NewerVersion& missing) {
      learn_version(planned.table, missing,
                    {planned.project.root, options.locked, options.offline});
    }
  }
}

// What `whole` has, and `cell` has lost by a shorter list of archs.
Strings narrowed_from(const Cell& whole, const Cell& cell) {
  Strings lacks;
  const Archs had = cell.archs();
  for (const Arch& arch : whole.archs()) {
    if (!contains(had, arch) && !contains(had, Arch{arch.number, arch.suffix, true}))
      lacks.push_back("the arch " + arch.str());
  }
  // Host code has no archs that would show its absence.
  for (const CellBinary& binary : whole.binaries) {
    const BinarySpec& spec = *binary.spec;
    const auto own = std::ranges::find(cell.binaries, &spec, &CellBinary::spec);
    if (own == cell.binaries.end()) {
      lacks.push_back("the target " + spec.name);
      continue;
    }
    for (const SourceGroup& group : spec.tables()) {
      if (contains(binary.groups, group.label) && !contains(own->groups, group.label))
        lacks.push_back(group_title(spec, group));
    }
  }
  return lacks;
}

}  // namespace

std::list<PlannedProject> plan_projects(const MatrixOptions& options, Product product) {
  std::vector<Project> projects;
  for (const std::string& dir : options.dirs.empty() ? Strings{"."} : options.dirs) {
    std::optional<Project> loaded = load_one(dir, product, options.dirs.size() > 1);
    if (loaded && std::ranges::count(projects, loaded->root, &Project::root) == 0)
      projects.push_back(std::move(*loaded));
  }
  if (projects.empty())
    throw InputError("none of the paths is a project", "name a folder with a build.toml");
  return plan_loaded(std::move(projects), options, product);
}

std::list<PlannedProject> plan_loaded(std::vector<Project> loaded, const MatrixOptions& options,
                                      Product product) {
  Selection selection{.axes = parse_axes(options),
                      .variants = split_values(options.variants),
                      .product = product,
                      .targets = split_values(options.targets),
                      .one_wheel = options.one_wheel};
  std::list<PlannedProject> projects;
  for (Project& project : loaded) {
    Table table = load_table(project.toolchain_table);
    projects.push_back({std::move(project), std::move(table)});
  }
  if (options.archs.empty() && options.ambient_archs) {
    use_arch_list(projects, selection.axes);
    selection.ambient_archs = !selection.axes.archs.empty();
  }
  const bool host = options.toolchain == "host";
  const Strings& backends = selection.axes.backends;
  const HostFacts active =
      host || options.local ? probe_host(host && (backends.empty() || contains(backends, "cuda")))
                            : HostFacts{};
  if (host) selection.host = active;
  const Archs gpus = options.local ? local_gpu_archs() : Archs{};
  for (PlannedProject& planned : projects) {
    if (options.local && !host) learn_active_torch(planned.table, active);
    planned.selection = selection_for(
        planned.project, options,
        options.local ? select_local(planned.project, planned.table, selection, active, gpus)
                      : selection);
    planned.matrix = plan_learning_versions(planned, options);
    planned.flags = read_user_flags(planned.project, options.debug);
    for (Cell& cell : planned.matrix.cells) {
      for (CellBinary& binary : cell.binaries) binary.user = planned.flags;
    }
  }
  return projects;
}

void require_cells(const std::list<PlannedProject>& projects) {
  size_t cells = 0;
  for (const PlannedProject& planned : projects) {
    const std::string prefix = projects.size() > 1 ? planned.project.name + ": " : "";
    cells += planned.matrix.cells.size();
    for (const auto& [name, reason] : planned.matrix.left_out) {
      console::print(fmt::format("{}not building {}: {}", prefix, name, reason));
    }
    for (const Cell& cell : planned.matrix.cells) {
      for (const std::string& note : cell.notes) {
        console::print(fmt::format("{}{}: {}", prefix, cell.name(), note));
      }
    }
  }
  if (cells == 0) {
    throw InputError("there is nothing to build, for the reasons above",
                     "choose other versions or backends; `kernmill plan` shows the effect");
  }
}

void tell_of_variables(const std::list<PlannedProject>& projects) {
  FlagReaders readers{.host = projects.front().selection.host.has_value()};
  for (const PlannedProject& planned : projects) {
    for (const Cell& cell : planned.matrix.cells) {
      for (const CellBinary& binary : cell.binaries) {
        readers.c |= std::ranges::count(binary.units, Language::c, &Unit::language) > 0;
        readers.cxx |= std::ranges::count(binary.units, Language::cxx, &Unit::language) > 0;
        readers.cuda |= std::ranges::count(binary.units, Language::cuda, &Unit::language) > 0;
      }
    }
  }
  for (const std::string& note : describe_flag_variables(readers)) console::print(note);
}

void require_targets(const std::list<PlannedProject>& projects, bool strict) {
  for (const PlannedProject& planned : projects) {
    const Project& project = planned.project;
    Strings skips;
    std::string empty;
    for (const Cell& cell : planned.matrix.cells) {
      if (!cell.compiled() && !cell.python_only() && !project.targets.empty() && empty.empty())
        empty = cell.name();
      for (const auto& [target, reason] : cell.skips) {
        if (reason.empty()) continue;
        require_sources(*target);
        append_new(skips,
                   {fmt::format("{} is skipped for {}: {}", target->name, cell.flavor(), reason)});
      }
    }
    for (const std::string& skip : skips) console::warning(skip);
    if (!empty.empty()) {
      throw InputError(
          fmt::format("the wheel of {} for {} would hold no compiled kernel", project.name, empty),
          "remove the cause, select another target, or leave that cell out of the matrix");
    }
    if ((strict || project.strict) && (!skips.empty() || !planned.matrix.left_out.empty())) {
      throw InputError(
          fmt::format("strict mode allows {} to leave out nothing that is selected", project.name),
          "remove the cause above, or narrow the selection with --targets or the matrix flags");
    }
  }
}

Strings left_out_of(const PlannedProject& planned, const Cell& cell) {
  Strings lacks;
  if (cell.python_only()) return lacks;
  for (const BinarySpec& target : planned.project.targets) {
    const auto skip = std::ranges::find(cell.skips, &target, &Skip::spec);
    if (planned.selection.product != Product::hub && target.is_for(cell.variant) &&
        !target.is_static && std::ranges::count(cell.binaries, &target, &CellBinary::spec) == 0 &&
        (skip == cell.skips.end() || skip->reason.empty())) {
      lacks.push_back("the target " + target.name);
    }
  }
  if (!cell.needs.cuda || planned.selection.axes.archs.empty()) return lacks;
  Selection whole = planned.selection;
  whole.axes.archs = {};
  whole.variants = {};
  whole.axes.cuda = {*cell.needs.cuda};
  whole.axes.backends = {"cuda"};
  whole.axes.cpus = {cell.needs.cpu};
  whole.axes.cxx_abis = {cxx_abi_name(cell.variant.cxx98)};
  if (cell.needs.torch) whole.axes.torch = {*cell.needs.torch};
  Matrix matrix;
  try {
    matrix = plan_matrix(planned.project, planned.table, whole);
  } catch (const InputError&) {
    return lacks;  // It builds only with --archs, so they have narrowed nothing.
  }
  if (!matrix.cells.empty()) append(lacks, narrowed_from(matrix.cells[0], cell));
  return lacks;
}

PinnedToolchains install_toolchains(const PlannedProject& planned, Store& store, bool locked) {
  PinnedToolchains pinned(store, planned.table, planned.project.root, locked);
  for (const Cell& cell : planned.matrix.cells) {
    for (const CellBinary& binary : cell.binaries) pinned.provide(binary.needs);
  }
  for (const Generator& generator : planned.project.generators.all)
    install_packages(generator, planned, pinned);
  return pinned;
}

fs::path install_packages(const Generator& generator, const PlannedProject& planned,
                          PinnedToolchains& pinned) {
  const auto runs_it = [&](const Cell& cell) {
    return generator_archs(generator, cell).has_value();
  };
  if (generator.packages.empty() || planned.selection.host ||
      std::ranges::none_of(planned.matrix.cells, runs_it))
    return {};
  return pinned.generator_packages(generator.name, generator.packages);
}

void record_pins(const PinnedToolchains& pinned, const Project& project) try {
  if (pinned.save()) console::print("pinned in " + display_path(project.root / "kernmill.lock"));
} catch (const Error& error) {
  // A read-only checkout can still be built.
  console::warning(fmt::format("the pins are not recorded: {}", error.what()));
}

Value left_out_json(const std::list<PlannedProject>& projects) {
  Value list = Value::list();
  for (const PlannedProject& planned : projects) {
    for (const auto& [name, reason] : planned.matrix.left_out) {
      list.push(Value::table()
                    .set("project", planned.project.name)
                    .set("name", name)
                    .set("reason", reason));
    }
  }
  return list;
}

Value skipped_json(const Cell& cell) {
  Value list = Value::list();
  for (const auto& [target, reason] : cell.skips) {
    if (!reason.empty())
      list.push(Value::table().set("target", target->name).set("reason", reason));
  }
  return list;
}

}  // namespace km

// A matrix is planned one axis at a time: backend, CPU, Torch, CUDA, Python. Each axis comes from
// the flags, else from the project, else from the version table; with `--toolchain host` it is the
// one version that the machine has. `consider` then turns each point into a cell, or records why it
// is left out. Nothing is dropped without a reason that `plan` can print.
//
// Several points may give one variant, as every Torch does for the stable ABI. The newest builds
// it. A variant that is asked for by name fixes the axes itself, so it may lie outside the default
// matrix.
#include "plan/matrix.hpp"

#include "base/error.hpp"
#include "base/machine.hpp"
#include "compat/claims.hpp"
#include "plan/arch_coverage.hpp"
#include "plan/binaries.hpp"
#include "plan/python_only.hpp"

namespace km {
namespace {

template <class T>
const std::vector<T>& first_set(const std::vector<T>& a, const std::vector<T>& b) {
  return a.empty() ? b : a;
}

std::string outside(const Bounds& bounds, const Version& version, std::string_view name) {
  if (bounds.min && version.series() < bounds.min->series()) {
    return fmt::format("the project needs {} {} or later", name, bounds.min->str());
  }
  if (bounds.max && version.series() > bounds.max->series()) {
    return fmt::format("the project allows {} up to {}", name, bounds.max->str());
  }
  return {};
}

// Why the engine does not compile a backend, or a system, and the way to it.
std::string not_driven(const std::string& what) {
  const std::map<std::string, std::string> tools{{"rocm", "ROCm's compiler"},
                                                 {"xpu", "Intel's DPC++ compiler"},
                                                 {"metal", "macOS"},
                                                 {"darwin", "macOS"},
                                                 {"windows", "Windows"}};
  const auto tool = tools.find(what);
  return tool == tools.end() ? "there is no compiler for this backend"
                             : fmt::format("it needs {}; {}", tool->second, kExportBuildsIt);
}

Version series_of(const Version& version) { return version.series(); }
PythonVersion series_of(const PythonVersion& version) { return version; }

// The host has one version, and a flag cannot conjure another.
template <class V>
std::vector<V> host_axis(const std::optional<V>& installed, const std::vector<V>& asked,
                         std::string_view name) {
  for (const V& version : asked) {
    if (installed && series_of(*installed) == series_of(version)) continue;
    throw InputError(fmt::format("{} {} was asked for, but this machine has {}", name,
                                 version.str(), installed ? installed->str() : "none"),
                     "drop the version, or drop `--toolchain host`");
  }
  return installed ? std::vector{*installed} : std::vector<V>{};
}

Strings cpus_of(const Project& project, const Selection& selection) {
  return first_set(first_set(selection.axes.cpus, selection.host ? Strings{} : project.matrix.cpus),
                   {host_cpu()});
}

std::vector<PythonVersion> pythons_of(const Project& project, const Selection& selection) {
  const auto& named = first_set(selection.axes.python, project.matrix.python);
  if (!named.empty()) return named;
  if (selection.active_python) return {*selection.active_python};
  throw InputError(
      fmt::format("{} depends on Python's version, and there is no python3 on PATH", project.name),
      "name one with --python, or with `python` in [tool.kernmill.matrix]");
}

bool uses_full_python(const Project& project, const Selection& selection) {
  return selection.product != Product::hub &&
         std::ranges::any_of(project.targets, [&](const BinarySpec& target) {
           return target.full_python() &&
                  (selection.targets.empty() || contains(selection.targets, target.name));
         });
}

bool uses_limited_python(const Project& project, const Selection& selection) {
  return selection.product != Product::hub &&
         ((project.hub && project.framework == Framework::torch) ||
          std::ranges::any_of(project.targets, [&](const BinarySpec& target) {
            return target.abi3 &&
                   (selection.targets.empty() || contains(selection.targets, target.name));
          }));
}

// An empty one stands for a cell that serves every Python with a GIL.
std::vector<std::optional<PythonVersion>> python_axis(const Project& project,
                                                      const Selection& selection) {
  const auto& host = selection.host;
  const bool limited = uses_limited_python(project, selection);
  std::vector<PythonVersion> named = first_set(selection.axes.python, project.matrix.python);
  const bool threads_differ =
      host && (is_free_threaded(host->python) ||
               std::ranges::any_of(selection.axes.python, is_free_threaded));
  if (host && (uses_full_python(project, selection) || (limited && threads_differ))) {
    named = host_axis(host->python, selection.axes.python, "Python");
  } else if (host && limited) {
    std::erase_if(named, is_free_threaded);
  }
  const bool each = has_python_axis(project, selection);
  if (named.empty() && each) named = pythons_of(project, selection);
  std::vector<std::optional<PythonVersion>> axis;
  for (const PythonVersion& python : named) {
    append_new(axis,
               {each || (limited && python.free_threaded) ? std::optional(python) : std::nullopt});
  }
  return axis.empty() ? decltype(axis)(1) : axis;
}

class Planner {
 public:
  Planner(const Project& project, const Table& table, const Selection& selection)
      : project_(project),
        table_(table),
        host_(selection.host),
        asked_(selection.axes),
        product_(selection.product),
        local_(selection.local),
        selected_(with_linked_targets(project, selection.targets)),
        pythons_(python_axis(project, selection)) {
    const Axes& own = project.matrix;
    axes_ = {first_set(first_set(asked_.torch, own.torch), table.default_torch),
             first_set(asked_.cuda, own.cuda),
             first_set(first_set(asked_.backends, own.backends), project.backends),
             cpus_of(project, selection), merge_archs(first_set(asked_.archs, own.archs))};
    if (host_) return;
    check_versions(project.matrix_origin.find("torch"), &Table::torch_series);
    check_versions(project.matrix_origin.find("cuda"), &Table::cuda_series);
    for (const Value& newer : project.ptxas_origin.entries())
      check_version(newer, &Table::cuda_series);
    for (Version& version : axes_.torch) {
      if (version.size() > 2) exact_torch_.push_back(version);
      version = table.torch_release(version);
    }
    for (const Version& version : axes_.cuda) table.cuda_series(version);
    std::ranges::sort(axes_.torch);
  }

  Matrix plan() {
    if (!project_.hub && project_.targets.empty()) {
      return {{Cell{&project_, {.framework = Framework::noarch}}}};
    }
    for (const std::string& backend : axes_.backends) plan_backend(backend);
    for (const SourceGroup& table : project_.kernel.tables()) {
      if (!contains(project_.backends, table.backend) && asked_.backends.empty()) {
        leave_out(table.backend, "it has a kernel table, but is not in `general.backends`");
      }
    }
    for (Cell& cell : matrix_.cells) append(cell.notes, project_.notes);
    // One Torch may fail to give a stable-ABI variant that another gives.
    std::erase_if(matrix_.left_out, [&](const LeftOut& entry) { return find(entry.name); });
    return std::move(matrix_);
  }

 private:
  static InputError located(const Value& item, const InputError& error) try {
    item.fail(fmt::format("cannot be built: {}", error.what()), error.hint());
  } catch (const InputError& placed) {
    return placed;
  }

  template <class Lookup>
  void check_version(const Value& item, Lookup lookup) const {
    try {
      (table_.*lookup)(item.version());
    } catch (const NewerVersion& newer) {
      throw NewerVersion(located(item, newer), newer.is_torch, newer.version);
    } catch (const InputError& error) {
      throw located(item, error);
    }
  }

  template <class Lookup>
  void check_versions(const Value& axis, Lookup lookup) const {
    for (const Value& item : axis.items()) check_version(item, lookup);
  }

  void leave_out(const std::string& name, const std::string& reason) {
    append_new(matrix_.left_out, {{name, reason}});
  }

  Cell* find(const std::string& name) {
    for (Cell& cell : matrix_.cells) {
      if (cell.name() == name) return &cell;
    }
    return nullptr;
  }

  void plan_backend(const std::string& backend) {
    if (!contains(project_.backends, backend)) {
      return leave_out(backend, project_.hub ? "it is not in `general.backends` of build.toml"
                                             : "no target uses it");
    }
    if (project_.unsupported.contains(backend))
      return leave_out(backend, project_.unsupported.at(backend));
    const bool no_tables = project_.hub && project_.framework == Framework::torch &&
                           project_.kernels_of(backend).empty();
    if (no_tables && product_ == Product::wheels) {
      leave_out(backend, "it has no kernel table, so its wheel would hold no compiled kernel");
    } else if (no_tables || (project_.hub && project_.framework == Framework::noarch)) {
      matrix_.cells.push_back({&project_, {.framework = Framework::noarch, .backend = backend}});
      if (no_tables) matrix_.cells.back().notes = {"Python only: this backend has no kernel table"};
    } else if (!is_one_of(backend, {"cpu", "cuda"})) {
      leave_out(backend, not_driven(backend));
    } else {
      for (const std::string& cpu : axes_.cpus) plan_compiled(backend, cpu);
    }
  }

  void plan_compiled(const std::string& backend, const std::string& cpu) {
    if (!project_.allows(backend, cpu + "-linux")) {
      return leave_out(backend + " on " + cpu,
                       fmt::format("`platforms` in [tool.kernmill] limits it to {}",
                                   join(project_.platforms.at(backend), ", ")));
    }
    if (cpu != host_cpu() && (host_ || cpu != "aarch64")) {
      return leave_out(backend + " on " + cpu, host_ ? "`--toolchain host` does not cross-compile"
                                                     : "there is no cross compiler for it");
    }
    Cell cell{&project_, {project_.framework, {}, backend, {}, cpu}, {cpu}};
    if (project_.framework == Framework::tvm_ffi ||
        (product_ != Product::hub && project_.has_target(BinaryKind::tvm_ffi))) {
      cell.needs.tvm_ffi = host_ ? host_->tvm_ffi : project_.tvm_ffi.value_or(table_.tvm_ffi);
      if (!cell.needs.tvm_ffi)
        return leave_out(backend, "the active python3 has no apache-tvm-ffi");
      cell.variant.version = cell.needs.tvm_ffi->series();
    }
    if (project_.framework != Framework::torch) return plan_toolkits(cell);

    const auto releases = host_ ? host_axis(host_->torch, asked_.torch, "Torch") : axes_.torch;
    if (releases.empty()) leave_out(backend, "the active python3 has no torch");
    const auto stable = project_.stable_abi.find(backend);
    if (stable != project_.stable_abi.end()) cell.variant.framework = Framework::torch_stable;
    if (project_.hub) cell.needs.python = PythonVersion{table_.python};
    for (const Version& torch : releases) {
      cell.needs.torch = torch;
      // A snapshot's own version would not meet the requirement of its release.
      cell.exact_torch = host_ ? host_->torch_snapshot.empty() : contains(exact_torch_, torch);
      cell.variant.version = stable != project_.stable_abi.end() ? stable->second : torch.series();
      plan_toolkits(cell);
    }
  }

  void plan_toolkits(Cell cell) {
    if (cell.variant.backend == "cpu") return plan_pythons(cell);
    for (const Version& cuda : toolkits(cell)) {
      cell.variant.cuda = cell.needs.cuda = cuda.series();
      plan_pythons(with_ptxas(cell));
    }
  }

  Cell with_ptxas(Cell cell) const {
    const auto newer = project_.ptxas.find(*cell.needs.cuda);
    if (newer == project_.ptxas.end()) return cell;
    if (!host_) cell.needs.ptxas = newer->second;
    cell.notes.push_back(fmt::format("ptxas, nvlink and NVVM are {} of CUDA {}",
                                     host_ ? "this machine's, and not those" : "those",
                                     newer->second.str()));
    return cell;
  }

  void plan_pythons(Cell cell) {
    const auto limited = cell.needs.python;
    for (const auto& python : pythons_) {
      cell.python = python;
      cell.needs.python = limited && is_free_threaded(python) ? python : limited;
      consider(cell);
    }
  }

  // The host's Torch or toolkit may be missing from the table; the nearest entry then serves.
  template <class Series>
  static const Series& nearest(const std::map<Version, Series>& known, const Version& version) {
    const auto above = known.upper_bound(version.series());
    return (above == known.begin() ? above : std::prev(above))->second;
  }

  std::vector<Version> toolkits(const Cell& cell) {
    if (host_) {
      if (!host_->nvcc) leave_out("cuda", "there is no working nvcc on PATH");
      return host_axis(host_->nvcc, asked_.cuda, "CUDA");
    }
    const auto& toolkits =
        first_set(axes_.cuda, cell.needs.torch ? table_.torch_series(*cell.needs.torch).cuda
                                               : table_.tvm_ffi_cuda);
    if (toolkits.empty())
      leave_out("cuda", fmt::format("Torch {} has no CUDA", cell.needs.torch->series().str()));
    return toolkits;
  }

  CudaSeries toolkit_of(const Cell& cell) const {
    if (!cell.needs.cuda) return {};
    if (!host_) return table_.cuda_series(*cell.needs.cuda);
    CudaSeries series = nearest(table_.cuda, *cell.needs.cuda);
    const bool known = table_.cuda.contains(*cell.needs.cuda);
    return known || host_->nvcc_gpus.empty() ? series : series.adapted_to(host_->nvcc_gpus);
  }

  std::string torch_obstacle(const Cell& cell) const {
    const Version& torch = *cell.needs.torch;
    if (torch < cell.variant.version) {
      return fmt::format("its headers come with Torch {} or later", cell.variant.version.str());
    }
    if (std::string why = outside(project_.torch, torch, "Torch"); !why.empty()) return why;
    if (cell.python && !host_ && !local_) {
      const auto& pythons = table_.torch_series(torch).python;
      if (!pythons.empty() && !contains(pythons, *cell.python)) {
        return fmt::format("Torch {} is not published for Python {}", torch.series().str(),
                           cell.python->str());
      }
    }
    if (!cell.needs.cuda) return {};
    const int major = cell.needs.cuda->major();
    if (host_) {
      if (host_->cuda && host_->cuda->major() == major) return {};
      return fmt::format("the active Torch is not a build for CUDA {}, as nvcc is", major);
    }
    const TorchSeries& series = table_.torch_series(torch);
    if (std::ranges::none_of(series.cuda, [&](const Version& v) { return v.major() == major; })) {
      return fmt::format("Torch {} is not published for CUDA {}", torch.series().str(), major);
    }
    if (!contains(series.cuda_cpus, cell.needs.cpu)) {
      return fmt::format("the {} wheel of Torch {} has no CUDA", cell.needs.cpu,
                         torch.series().str());
    }
    return {};
  }

  std::string cuda_obstacle(const Cell& cell, const CudaSeries& series) const {
    const Version& cuda = *cell.needs.cuda;
    if (std::string why = outside(project_.cuda, cuda, "CUDA"); !why.empty()) return why;
    if (const Version& gcc = table_.gcc_for(cell.needs.cpu);
        !host_ && gcc.major() > series.max_gcc) {
      return fmt::format("CUDA {} takes GCC up to {}, and the one for {} is {}", cuda.str(),
                         series.max_gcc, cell.needs.cpu, gcc.str());
    }
    const auto supported = [&](const Arch& arch) { return series.supports(arch); };
    if (!axes_.archs.empty() && std::ranges::none_of(axes_.archs, supported)) {
      return fmt::format("CUDA {} {} {}", cuda.str(), kLacksArchs,
                         join(to_strings(axes_.archs), ", "));
    }
    const auto tables = project_.kernels_of("cuda");
    const auto too_new = [&](const SourceGroup* t) {
      return t->min_cuda && t->min_cuda->series() > cuda;
    };
    if (!tables.empty() && std::ranges::all_of(tables, too_new)) {
      return "every kernel table has a later `cuda-minver`";
    }
    return {};
  }

  void consider(Cell cell) {
    const CudaSeries series = toolkit_of(cell);
    std::string obstacle = cell.needs.torch ? torch_obstacle(cell) : "";
    if (obstacle.empty() && cell.needs.cuda) obstacle = cuda_obstacle(cell, series);
    for (const BinarySpec& target : project_.targets) {
      if (!obstacle.empty() || !cell.python || target.abi3 <= cell.python->number) continue;
      obstacle = fmt::format("{} needs Python {} or later", target.name, target.abi3->str());
    }
    if (!obstacle.empty()) return leave_out(cell.name(), obstacle);

    const int standard = cell.needs.torch ? nearest(table_.torch, *cell.needs.torch).standard : 17;
    const BinaryChoices choices{selected_, series, axes_.archs, standard, table_.python};
    if (project_.hub) {
      add_kernel(cell, choices);
      if (product_ == Product::wheels) cell.binaries[0].path = project_.module() + "/";
    }
    if (product_ != Product::hub) add_targets(cell, choices);
    // Torch versions rise, so the newest one builds a variant that several could.
    if (Cell* earlier = find(cell.name())) {
      *earlier = std::move(cell);
    } else {
      matrix_.cells.push_back(std::move(cell));
    }
  }

  const Project& project_;
  const Table& table_;
  std::optional<HostFacts> host_;
  Axes asked_;
  Product product_;
  bool local_;
  Strings selected_;
  std::vector<std::optional<PythonVersion>> pythons_;
  Axes axes_;
  std::vector<Version> exact_torch_;
  Matrix matrix_;
};

// A variant's name fixes the axes that it spells out, so it may lie outside the default matrix.
Selection narrowed_to(const std::string& name, Selection selection) {
  const auto variant = parse_variant(name);
  if (!variant) return selection;
  Axes& axes = selection.axes;
  axes.backends = {variant->backend};
  axes.cpus = {variant->cpu};
  if (variant->cuda) axes.cuda = {*variant->cuda};
  if (variant->framework == Framework::torch) {
    std::erase_if(axes.torch, [&](const Version& v) { return v.series() != variant->version; });
    if (axes.torch.empty()) axes.torch = {variant->version};
  }
  return selection;
}

// A lock file may give each CPU and each Python another Torch.
Matrix plan_locked(const Project& project, const Table& table, const Selection& selection) {
  const Axes& asked = selection.axes;
  Matrix matrix;
  for (const std::string& cpu : cpus_of(project, selection)) {
    for (const PythonVersion& python : pythons_of(project, selection)) {
      const LockedTorch locked = selection.locked(cpu, python.number);
      Selection part = selection;
      part.axes.cpus = {cpu};
      part.axes.python = {python};
      part.axes.torch = first_set(asked.torch, {locked.torch});
      part.axes.cuda = first_set(asked.cuda, project.matrix.cuda);
      if (part.axes.cuda.empty() && locked.cuda) part.axes.cuda = {*locked.cuda};
      const bool cuda = !part.axes.cuda.empty() && contains(project.backends, "cuda");
      part.axes.backends = first_set(asked.backends, {cuda ? "cuda" : "cpu"});
      Matrix planned = Planner(project, table, part).plan();
      append_new(matrix.left_out, planned.left_out);
      for (Cell& cell : planned.cells) {
        if (std::ranges::count(matrix.cells, cell.name(), &Cell::name) > 0) continue;
        matrix.cells.push_back(std::move(cell));
      }
    }
  }
  return matrix;
}

Matrix plan_all(const Project& project, const Table& table, const Selection& selection) {
  return with_python_only(project, selection, [&](const Selection& rest) {
    const Axes& asked = rest.axes;
    const bool named =
        !asked.torch.empty() && (!asked.cuda.empty() || asked.backends == Strings{"cpu"});
    return rest.locked && !rest.host && !named ? plan_locked(project, table, rest)
                                               : Planner(project, table, rest).plan();
  });
}

// A name may leave out the Python, or be only that of a wheel's folder.
bool is_named(const Cell& cell, const std::string& name) {
  return name == cell.name() || name == cell.flavor() || cell.name().starts_with(name + "-py");
}

// Empty unless the name is one that has no cell for a known reason.
std::string why_no_cell(const std::string& name, const std::vector<LeftOut>& left_out) {
  Strings names{name};
  if (const auto claims = variant_claims(name); claims && !claims->cpu.empty()) {
    if (claims->os != "linux") return not_driven(claims->os);
    append(names, {claims->backend + " on " + claims->cpu, claims->backend});
  }
  for (const LeftOut& entry : left_out) {
    if (contains(names, entry.name)) return entry.reason;
  }
  return {};
}

Matrix plan_variants(const Project& project, const Table& table, const Selection& selection) {
  if (selection.variants.empty()) return plan_all(project, table, selection);
  Matrix matrix;
  for (std::string name : selection.variants) {
    // kernmill writes the older spelling, which every client reads.
    if (const auto variant = parse_variant(name)) name = variant->name();
    Matrix part = plan_all(project, table, narrowed_to(name, selection));
    std::erase_if(part.cells, [&](const Cell& cell) { return !is_named(cell, name); });
    for (const Cell& cell : part.cells) {
      if (std::ranges::count(matrix.cells, cell.name(), &Cell::name) == 0)
        matrix.cells.push_back(cell);
    }
    if (!part.cells.empty()) continue;
    if (const std::string why = why_no_cell(name, part.left_out); !why.empty()) {
      throw InputError(fmt::format("{} cannot be built: {}", name, why),
                       "`kernmill plan` lists the variants that can");
    }
    Strings names;
    for (const Cell& known : plan_all(project, table, selection).cells) {
      names.push_back(known.name());
    }
    throw InputError(fmt::format("{} has no variant {}", project.name, name), suggest(name, names));
  }
  return matrix;
}

}  // namespace

std::vector<LeftOut> other_systems(const Project& project) {
  std::vector<LeftOut> all;
  if (project.framework == Framework::noarch) return all;
  for (const auto& [backend, cpu, os] :
       {std::tuple{"cpu", "x86_64", "windows"}, std::tuple{"cuda", "x86_64", "windows"},
        std::tuple{"cpu", "aarch64", "darwin"}}) {
    const std::string platform = fmt::format("{}-{}", cpu, os);
    if (contains(project.backends, backend) && !project.kernels_of(backend).empty() &&
        project.allows(backend, platform) && !project.unsupported.contains(backend))
      all.push_back({fmt::format("{} on {}", backend, platform), not_driven(os)});
  }
  return all;
}

bool has_python_axis(const Project& project, const Selection& selection) {
  return uses_full_python(project, selection) ||
         (selection.product != Product::hub && selection.tag_each_python);
}

Matrix plan_matrix(const Project& project, const Table& table, const Selection& selection) {
  Matrix matrix = plan_variants(project, table, selection);
  require_archs_served(project, table, selection, matrix);
  return matrix;
}

}  // namespace km

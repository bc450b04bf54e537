// A matrix is planned one axis at a time: backend, CPU, Torch, CUDA, C++ ABI, Python. Each axis
// comes from the flags, else from the project, else from the version table; with `--toolchain host`
// it is the one version that the machine has. `consider` then turns each point into a cell, or
// records why it is left out. Nothing is dropped without a reason that `plan` can print.
//
// Several points may give one variant, as every Torch does for the stable ABI. The newest builds
// it.
#include "plan/planner.hpp"

#include "base/machine.hpp"
#include "plan/axes.hpp"
#include "plan/binaries.hpp"
#include "plan/obstacles.hpp"

namespace km {
namespace {

class Planner {
 public:
  Planner(const Project& project, const Table& table, const Selection& selection)
      : project_(project),
        table_(table),
        selection_(selection),
        host_(selection.host),
        asked_(selection.axes),
        product_(selection.product),
        selected_(with_linked_targets(project, selection.targets)),
        pythons_(python_axis(project, selection)) {
    const Axes& own = project.matrix;
    axes_ = {first_set(first_set(asked_.torch, own.torch), table.default_torch),
             first_set(asked_.cuda, own.cuda),
             first_set(first_set(asked_.backends, own.backends), project.backends),
             cpus_of(project, selection), merge_archs(first_set(asked_.archs, own.archs))};
    axes_.cxx_abis = first_set(asked_.cxx_abis, host_ ? Strings{} : own.cxx_abis);
    if (host_) return;
    check_named_versions(project, table);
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
    if (cell.variant.backend == "cpu") return plan_abis(cell);
    for (const Version& cuda : toolkits(cell)) {
      cell.variant.cuda = cell.needs.cuda = cuda.series();
      plan_abis(with_ptxas(cell));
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

  // Only what is built for one Torch shares C++ types with it.
  void plan_abis(Cell cell) {
    if (cell.variant.framework != Framework::torch) return plan_pythons(cell);
    const Needs& needs = cell.needs;
    const bool usual = host_ ? host_->torch_abi == StringAbi::cxx98
                             : table_.torch_series(*needs.torch).has_cxx98(needs.cpu, needs.cuda);
    for (const std::string& abi : Strings(first_set(axes_.cxx_abis, {cxx_abi_name(usual)}))) {
      cell.variant.cxx98 = abi == cxx_abi_name(true);
      plan_pythons(cell);
    }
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

  // `exclude` shapes a release, and does not keep anyone from building for their own machine.
  bool is_excluded(const Cell& cell) const {
    return !host_ && !selection_.local &&
           std::ranges::any_of(project_.exclude, [&](const Exclusion& entry) {
             return entry.covers(cell.variant, cell.needs.torch, cell.python);
           });
  }

  void consider(Cell cell) {
    if (is_excluded(cell)) return append_new(matrix_.excluded, {cell.name()});
    const CudaSeries series = toolkit_of(cell);
    const std::string obstacle = obstacle_to(cell, table_, selection_, series, axes_.archs);
    if (!obstacle.empty()) return leave_out(cell.name(), obstacle);

    const int standard = cell.needs.torch ? nearest(table_.torch, *cell.needs.torch).standard : 17;
    const BinaryChoices choices{selected_, series, axes_.archs, standard, table_.python};
    if (project_.hub) {
      add_kernel(cell, choices);
      if (product_ == Product::wheels) cell.binaries[0].path = project_.module() + "/";
    }
    if (product_ != Product::hub) add_targets(cell, choices);
    // A library that uses no Torch may still hand strings to one that does.
    for (CellBinary& binary : cell.binaries) binary.needs.cxx98 = cell.variant.cxx98;
    // Torch versions rise, so the newest one builds a variant that several could.
    if (Cell* earlier = find(cell.name())) {
      *earlier = std::move(cell);
    } else {
      matrix_.cells.push_back(std::move(cell));
    }
  }

  const Project& project_;
  const Table& table_;
  const Selection& selection_;
  const std::optional<HostFacts>& host_;
  Axes asked_;
  Product product_;
  Strings selected_;
  std::vector<std::optional<PythonVersion>> pythons_;
  Axes axes_;
  std::vector<Version> exact_torch_;
  Matrix matrix_;
};

}  // namespace

Matrix plan_axes(const Project& project, const Table& table, const Selection& selection) {
  return Planner(project, table, selection).plan();
}

}  // namespace km

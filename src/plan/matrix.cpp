// Decides which axes are planned: those of the flags and the project, those that a lock file gives,
// or those that a variant's name spells out.
#include "plan/matrix.hpp"

#include "base/error.hpp"
#include "compat/claims.hpp"
#include "plan/arch_coverage.hpp"
#include "plan/axes.hpp"
#include "plan/obstacles.hpp"
#include "plan/planner.hpp"
#include "plan/python_only.hpp"

namespace km {
namespace {

constexpr const char* kExcluded = "`exclude` in [tool.kernmill.matrix] names it";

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
    axes.cxx_abis = {cxx_abi_name(variant->cxx98)};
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
      Matrix planned = plan_axes(project, table, part);
      append_new(matrix.left_out, planned.left_out);
      append_new(matrix.excluded, planned.excluded);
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
                                               : plan_axes(project, table, rest);
  });
}

// A name may leave out the Python, or be only that of a wheel's folder.
bool is_named(const Cell& cell, const std::string& name) {
  return name == cell.name() || name == cell.flavor() || cell.name().starts_with(name + "-py");
}

// Empty unless the name is one that has no cell for a known reason.
std::string why_no_cell(const std::string& name, const Matrix& matrix) {
  if (contains(matrix.excluded, name)) return kExcluded;
  Strings names{name};
  if (const auto claims = variant_claims(name); claims && !claims->cpu.empty()) {
    if (claims->os != "linux") return not_driven(claims->os);
    append(names, {claims->backend + " on " + claims->cpu, claims->backend});
  }
  for (const LeftOut& entry : matrix.left_out) {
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
    if (const std::string why = why_no_cell(name, part); !why.empty()) {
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

Matrix plan_matrix(const Project& project, const Table& table, const Selection& selection) {
  Matrix matrix = plan_variants(project, table, selection);
  if (matrix.cells.empty()) {
    for (const std::string& name : matrix.excluded) matrix.left_out.push_back({name, kExcluded});
  }
  require_archs_served(project, table, selection, matrix);
  return matrix;
}

}  // namespace km

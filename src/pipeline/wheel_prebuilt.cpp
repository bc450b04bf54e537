#include "pipeline/wheel_prebuilt.hpp"

#include "base/console.hpp"
#include "base/error.hpp"
#include "base/locks.hpp"
#include "base/machine.hpp"
#include "base/user_files.hpp"
#include "engine/step_cache.hpp"
#include "package/cmake_export.hpp"
#include "package/receipt.hpp"
#include "pipeline/settings.hpp"
#include "pipeline/side_files.hpp"
#include "pipeline/wheel_packing.hpp"

namespace km {
namespace {

[[noreturn]] void refuse_receipt(const Receipt& receipt, const std::string& problem) {
  throw InputError(fmt::format("{} {}", display_path(receipt.file), problem),
                   "export this checkout and build it again, or remove that file");
}

const BinarySpec& target_named(const Cell& cell, const Receipt& receipt, const std::string& name) {
  const Project& project = *cell.project;
  const auto found = std::ranges::find_if(project.targets, [&](const BinarySpec& target) {
    return target.name == name && target.is_for(cell.variant);
  });
  if (found == project.targets.end()) refuse_receipt(receipt, "has the unknown target " + name);
  return *found;
}

CellBinary prebuilt_binary(const Cell& cell, const Receipt& receipt, const ReceiptBinary& built) {
  const Project& project = *cell.project;
  CellBinary binary{
      .spec = built.target.empty() ? &project.kernel : &target_named(cell, receipt, built.target),
      .path = built.path,
      .units = {{.archs = receipt.archs}}};
  const bool torch = binary.spec->kind == BinaryKind::torch;
  const bool tvm_ffi = binary.spec->kind == BinaryKind::tvm_ffi;
  if (binary.spec->in_variant) {
    binary.path = fmt::format("{}/{}", project.module(), built.path);
    if (torch) binary.needs.python = receipt.python;
  }
  if ((torch && !receipt.torch) || (tvm_ffi && !receipt.tvm_ffi))
    refuse_receipt(receipt, "names no version of its framework");
  if (torch) binary.needs.torch = receipt.torch;
  if (tvm_ffi) binary.needs.tvm_ffi = receipt.tvm_ffi;
  return binary;
}

Cell prebuilt_cell(const Project& project, const Receipt& receipt, bool tag_each_python) {
  Cell cell{.project = &project,
            .variant = {.framework = project.framework, .backend = receipt.backend},
            .needs = {.cpu = receipt.cpu, .torch = receipt.torch, .tvm_ffi = receipt.tvm_ffi}};
  Variant& variant = cell.variant;
  variant.cpu = receipt.cpu;
  variant.os = receipt.os;
  (receipt.backend == "cuda" ? variant.cuda : variant.compute) = receipt.compute;
  cell.needs.cuda = variant.cuda;
  variant.version = receipt.torch.value_or(receipt.tvm_ffi.value_or(Version())).series();
  if (const auto stable = project.stable_abi.find(receipt.backend);
      stable != project.stable_abi.end()) {
    variant.framework = Framework::torch_stable;
    variant.version = stable->second;
  } else if (variant.framework == Framework::torch && !receipt.torch) {
    variant.framework = Framework::noarch;  // its Torch targets were not exported
  }
  cell.prebuilt = true;
  cell.wheel_platform = receipt.wheel_platform();
  for (const ReceiptBinary& built : receipt.binaries) {
    const BinarySpec* spec = cell.binaries.emplace_back(prebuilt_binary(cell, receipt, built)).spec;
    if (tag_each_python || spec->full_python()) cell.python = receipt.python;
  }
  for (const auto& [name, reason] : receipt.skipped)
    cell.skips.push_back({&target_named(cell, receipt, name), reason});
  return cell;
}

// `goals` keeps what the result points to.
BuiltCell prebuilt_files(const Cell& cell, const Receipt& receipt, const Identity& identity,
                         std::list<Goal>& goals, FileDigests& digests) {
  BuiltCell built{.identity = &identity, .ready = true};
  for (size_t i = 0; i < cell.binaries.size(); ++i) {
    Goal& goal = goals.emplace_back(Goal{cell, cell.binaries[i]});
    goal.toolchain.gcc.tree.name = receipt.compiler;
    const fs::path& file = receipt.binaries[i].file;
    built.binaries.push_back({&goal, packaged_copy(file, digests)});
    if (!goal.binary.spec->in_variant) continue;
    for (const fs::path& name : {file.filename(), fs::path("_ops.py"), fs::path("metadata.json")})
      built.variant_files[name] = packaged_copy(file.parent_path() / name, digests);
  }
  built.goal = built.binaries[0].goal;
  return built;
}

}  // namespace

int pack_prebuilt(const CellOptions& cells, const WheelOptions& options) {
  if (selects_cells(cells.matrix) || cells.matrix.dirs.size() > 1) {
    throw InputError("--prebuilt packs what is there, for one project",
                     "drop the matrix flags, and name a folder with only the builds to pack");
  }
  std::list<PlannedProject> projects = plan_projects(cells.matrix, Product::wheels);
  PlannedProject& planned = projects.front();
  const Project& project = planned.project;
  claim_report(cells.build, projects);
  sweep_project(project.root);
  StepCache cache(cache_dir());
  FileDigests& digests = cache.digests();
  const std::vector<Receipt> receipts = read_receipts(fs::absolute(options.prebuilt));
  const std::string sources = source_digest(project, digests);

  const Matrix own = std::exchange(planned.matrix, {});
  for (const Receipt& receipt : receipts) {
    if (receipt.project != project.name) refuse_receipt(receipt, "is of " + receipt.project);
    if (receipt.sources != sources) refuse_receipt(receipt, "is built from other sources");
    planned.matrix.cells.push_back(
        prebuilt_cell(project, receipt, planned.selection.tag_each_python));
  }
  require_targets(projects, cells.matrix.strict);
  std::vector<ProjectWheels> wheels{plan_wheels(planned, options, own.cells)};
  prepare_packing(wheels[0], project);

  const Identity identity = project.hub ? identify(project, {}, digests) : Identity{};
  std::list<Goal> goals;
  std::vector<BuiltCell> built;
  std::map<fs::path, fs::path> origins;
  for (const Receipt& receipt : receipts) {
    const WheelPlan& wheel = wheels[0].wheels[built.size()];
    if (const auto [other, fresh] = origins.emplace(wheel.path(), receipt.file); !fresh) {
      throw InputError(fmt::format("{} and {} would both give {}", display_path(other->second),
                                   display_path(receipt.file), wheel.name.str()),
                       "remove one of them");
    }
    built.push_back(prebuilt_files(*wheel.cell, receipt, identity, goals, digests));
  }
  const unsigned jobs = cells.build.jobs > 0 ? cells.build.jobs : available_cpus();
  Delivery delivery = pack_wheels(
      wheels, built, {false, cells.build.keep_going, jobs, cells.matrix.offline}, digests);

  Strings names;
  Strings written;
  for (const BuiltVariant& variant : delivery.variants) {
    if (!variant.written) continue;
    names.push_back(variant.goal->cell.name());
    written.push_back(display_path(variant.path));
  }
  const std::string report = to_json(delivery.report.set("format", 1).set("variants", names));
  if (!cells.build.report.empty()) save_file(cells.build.report, report);
  if (cells.matrix.json || !written.empty())
    print(cells.matrix.json ? report : join(written, "\n"));
  if (written.size() == receipts.size()) return 0;
  console::error(fmt::format("{} of {} not packed", receipts.size() - written.size(),
                             count_of(receipts.size(), "wheel")));
  return 1;
}

}  // namespace km

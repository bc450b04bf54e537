#include "pipeline/wheel_plan.hpp"

#include "base/error.hpp"
#include "engine/step_cache.hpp"
#include "package/own_outputs.hpp"
#include "pipeline/settings.hpp"
#include "pipeline/wheel_demands.hpp"
#include "project/package_files.hpp"
#include "project/placed_files.hpp"
#include "pypack/unstated.hpp"

namespace km {
namespace {

// Python code alone serves every backend, unless the user names one.
WheelFlavor flavor_of(const Cell& cell, const Selection& selection) {
  if (cell.compiled())
    return {cell.variant.backend, cell.needs.cuda, cell.needs.torch, cell.variant.cxx98};
  if (cell.python_only()) return {.backend = cell.variant.backend, .python_only = true};
  return {selection.axes.backends.size() == 1 ? selection.axes.backends[0] : ""};
}

WheelSettings settings_of(const PlannedProject& planned, const WheelOptions& options) {
  WheelSettings settings = planned.project.wheel;
  settings.tag_each_python = planned.selection.tag_each_python;
  settings.variant_wheels |= options.variant_wheels;
  if (!options.max_size.empty()) settings.max_size = size_setting(options.max_size, "--max-size");
  // The project's tag is a promise about pinned builds.
  if (planned.selection.host || !options.prebuilt.empty()) settings.platform = "linux";
  if (!options.platform.empty())
    settings.platform = checked_platform(options.platform, "--platform");
  if (settings.platform.empty()) settings.platform = "manylinux_2_28";
  return settings;
}

fs::path output_folder(const Distribution& distribution, const WheelOptions& options) {
  // An editable wheel has the name of the real one.
  const fs::path usual = distribution.root / (options.editable ? kEditableFolder : "dist");
  const fs::path dir =
      fs::weakly_canonical(options.out.empty() ? usual : fs::absolute(options.out));
  const bool in_package = std::ranges::any_of(package_roots(distribution), [&](const auto& root) {
    return lies_in(dir, distribution.root / root);
  });
  if (in_package || (fs::exists(dir) && !is_dir(dir))) {
    throw InputError(
        fmt::format("{} cannot take the wheels of {}: it {}", dir.string(), distribution.name,
                    in_package ? "lies in its package" : "is a file"),
        "name another folder with --out");
  }
  return dir;
}

// So that wheels of one name never replace each other, also those of separate runs over parts of
// the matrix that the project declares.
bool needs_folders(const PlannedProject& planned, const Distribution& distribution,
                   const Release& release, std::vector<Cell> cells) {
  append(cells, planned.matrix.cells);
  const Value& axes = planned.project.matrix_origin;
  const auto several = [&](const char* axis) { return axes.find(axis).items().size() > 1; };
  if (!planned.selection.host && (several("torch") || several("cuda") || several("cxx-abi") ||
                                  planned.project.matrix.backends.size() > 1)) {
    Selection whole = planned.selection;
    whole.axes.torch = whole.axes.cuda = {};
    whole.axes.backends = whole.axes.cxx_abis = whole.variants = {};
    append(cells, plan_matrix(planned.project, planned.table, whole).cells);
  }
  std::map<std::string, std::string> flavors;
  return std::ranges::any_of(cells, [&](const Cell& cell) {
    if (!cell.compiled()) return false;
    try {
      const std::string version = wheel_version(distribution, release, flavor_of(cell, {}));
      return flavors.try_emplace(version, cell.flavor()).first->second != cell.flavor();
    } catch (const InputError&) {
      return false;  // it has no wheel, which is an error only if it is selected
    }
  });
}

bool is_for_one_python(const WheelName& name) {
  return !name.abi.empty() && name.abi[0].starts_with("cp");
}

}  // namespace

Strings requirements_of(const Cell& cell) {
  if (!cell.compiled()) return cell.project->hub ? Strings{"torch"} : Strings{};
  Strings requirements;
  const auto uses = [&](std::optional<Version> Needs::* framework) {
    return std::ranges::any_of(cell.binaries, [&](const CellBinary& binary) {
      return (binary.needs.*framework).has_value();
    });
  };
  if (uses(&Needs::torch)) {
    const std::string series = cell.variant.version.str();
    requirements.push_back(cell.variant.framework == Framework::torch_stable ? "torch>=" + series
                           : cell.exact_torch ? "torch==" + cell.needs.torch->str()
                                              : fmt::format("torch=={}.*", series));
  }
  if (uses(&Needs::tvm_ffi)) {
    const Version& ffi = *cell.needs.tvm_ffi;
    requirements.push_back(
        fmt::format("apache-tvm-ffi>={},<{}.{}", ffi.str(), ffi.major(), ffi.minor() + 1));
  }
  return requirements;
}

void set_python_tags(WheelName& name, const Cell& cell, bool tag_each_python,
                     bool libraries_use_python) {
  bool exact = tag_each_python && cell.python;
  std::optional<Version> floor;
  for (const CellBinary& binary : cell.binaries) {
    const BinarySpec* spec = binary.spec;
    exact |= is_free_threaded(binary.needs.python) && spec->abi3;
    floor = std::max(floor, spec->abi3);
    exact |= spec->full_python() && (libraries_use_python || !spec->module.empty());
  }
  const std::optional<Version> version = exact ? cell.python->number : floor;
  name.python = {version ? "cp" + version->compact() : "py3"};
  name.abi = {exact ? "cp" + cell.python->compact() : floor ? "abi3" : "none"};
}

void check_python_tag(const Distribution& distribution, const WheelName& name, const Cell& cell) {
  const Value range = distribution.project().find("requires-python");
  const auto allowed = range ? SpecifierSet::parse(range.string()) : std::nullopt;
  if (!allowed || !is_for_one_python(name) || !cell.python) return;
  if (allowed->admits(cell.python->number)) return;
  range.fail(fmt::format("is \"{}\", so nothing could install a wheel for Python {}",
                         range.string(), cell.python->str()),
             "choose another with --python or `python` in [tool.kernmill.matrix], or widen it");
}

ProjectWheels plan_wheels(const PlannedProject& planned, const WheelOptions& options,
                          const std::vector<Cell>& others) {
  ProjectWheels project{load_distribution(planned.project.root), settings_of(planned, options)};
  const Distribution& distribution = project.distribution;
  const Release& release = project.release = resolve_release(distribution, options.release);
  project.out = output_folder(distribution, options);
  // For its errors, which should not wait for the compilers.
  package_files(distribution, {.before_hook = true});
  const bool folders = needs_folders(planned, distribution, release, others);
  const bool named = !options.platform.empty() || !planned.project.wheel.platform.empty();
  Strings said;
  for (const Cell& cell : planned.matrix.cells) {
    const std::string platform = true_platform(cell, project.settings.platform, named, said);
    WheelPlan wheel{&cell, flavor_of(cell, planned.selection), requirements_of(cell)};
    if (!planned.selection.host) require_nvidia_wheels(wheel, distribution);
    wheel.metadata = wheel_metadata(distribution, release, wheel.flavor, wheel.requirements);
    for (const std::string& name : own_requirements(project.settings.origin)) {
      std::erase_if(wheel.requirements, [&](const std::string& text) {
        if (text.starts_with(name)) wheel.unstated.push_back(text);
        return text.starts_with(name);
      });
    }
    wheel.name = {distribution.name, PyVersion::parse(wheel.metadata.version).value()};
    // First with the widest tags that it may get, to fail before anything is compiled.
    set_python_tags(wheel.name, cell, project.settings.tag_each_python, false);
    check_python_tag(distribution, wheel.name, cell);
    set_python_tags(wheel.name, cell, project.settings.tag_each_python, true);
    wheel.name.platform = {cell.compiled() ? platform + "_" + cell.needs.cpu : "any"};
    if (!cell.wheel_platform.empty()) wheel.name.platform = {cell.wheel_platform};
    wheel.folder = folders && cell.compiled() ? project.out / cell.flavor() : project.out;
    // Those of two backends may have one name, and that for all backends has it too.
    if (cell.python_only() && !cell.variant.backend.empty()) wheel.folder /= cell.flavor();
    wheel.lacks = left_out_of(planned, cell);
    project.wheels.push_back(std::move(wheel));
  }
  return project;
}

void prepare_packing(ProjectWheels& wheels, const Project& project) {
  for (const WheelPlan& wheel : wheels.wheels) claim_wheel(wheel.path());
  StepCache cache(cache_dir());
  FileDigests& digests = cache.digests();
  wheels.sources = wheel_sources(project, wheels.distribution, digests);
  const Sources description = description_sources(wheels.distribution, digests);
  wheels.description = description.digest();
  warn_of_untracked(wheels.sources.files());
  warn_of_untracked(description.files());
}

Value wheel_json(const WheelPlan& wheel) {
  const Cell& cell = *wheel.cell;
  const bool bound = cell.variant.framework == Framework::torch;
  return Value::table()
      .set("project", cell.project->name)
      .set("variant", cell.name())
      .set("file", wheel.name.str())
      .set("version", wheel.metadata.version)
      .set("backend", text_or_null(wheel.flavor.backend))
      .set("cuda", version_json(wheel.flavor.cuda))
      .set("torch", bound ? version_json(wheel.flavor.torch) : Value())
      .set("cpu", text_or_null(cell.variant.cpu))
      .set("python", is_for_one_python(wheel.name) ? version_json(cell.python) : Value())
      .set("archs", to_strings(cell.archs()))
      .set("requires", wheel.requirements)
      .set(kUnstatedKey, wheel.unstated)
      .set("skipped", skipped_json(cell));
}

}  // namespace km

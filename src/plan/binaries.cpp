#include "plan/binaries.hpp"

#include "base/error.hpp"
#include "plan/units.hpp"

namespace km {
namespace {

// Empty if there is none.
std::string obstacle(const TargetSpec& target, const Cell& cell) {
  const std::optional<Version>& cuda = cell.needs.cuda;
  if (!target.missing.empty()) return target.missing;
  if (target.cuda && !cuda && target.backends.empty()) return "it needs CUDA";
  if (target.min_cuda && cuda && *cuda < target.min_cuda->series()) {
    return fmt::format("it needs CUDA {} or later", target.min_cuda->str());
  }
  if (target.stable_abi > cell.needs.torch) {
    return fmt::format("it needs Torch {} or later", target.stable_abi->str());
  }
  for (const std::string& name : target.links) {
    const auto built = [&](const CellBinary& b) {
      return b.spec != nullptr && b.spec->name == name;
    };
    if (std::ranges::none_of(cell.binaries, built)) {
      return fmt::format("it links to {}, which is not built", name);
    }
  }
  return {};
}

// No more than it uses, so that other cells can share it.
Needs needs_of(const TargetSpec& target, const Cell& cell, const Version& limited_python) {
  Needs needs{.cpu = cell.needs.cpu, .headers = target.headers};
  if (target.cuda) {
    needs.cuda = cell.needs.cuda;
    needs.ptxas = cell.needs.ptxas;
  }
  if (target.kind == TargetKind::torch) needs.torch = cell.needs.torch;
  if (target.kind == TargetKind::tvm_ffi) needs.tvm_ffi = cell.needs.tvm_ffi;
  if (target.abi3) needs.python = PythonVersion{std::max(*target.abi3, limited_python)};
  if (target.full_python() || (target.abi3 && is_free_threaded(cell.python)))
    needs.python = cell.python;
  return needs;
}

}  // namespace

void add_targets(Cell& cell, const TargetChoices& choices) {
  for (const TargetSpec& target : cell.project->targets) {
    if (!target.backends.empty() && !contains(target.backends, cell.variant.backend)) continue;
    if (!choices.selected.empty() && !contains(choices.selected, target.name)) {
      cell.skips.push_back({&target});
      continue;
    }
    if (std::string why = obstacle(target, cell); !why.empty()) {
      cell.skips.push_back({&target, std::move(why)});
      continue;
    }
    const Needs needs = needs_of(target, cell, choices.limited_python);
    const auto units =
        target_units(target, cell, needs.cuda.has_value(), choices.toolkit, choices.archs);
    if (!units || units->empty()) {
      cell.skips.push_back(
          {&target,
           units ? "all its sources need CUDA"
                 : fmt::format("CUDA {} can compile for none of its archs", needs.cuda->str())});
      continue;
    }
    cell.binaries.push_back(
        {&target, target.path(needs.cpu, cell.python.value_or(PythonVersion())), needs,
         target.standard.value_or(needs.torch ? choices.torch_standard : 17), *units});
  }
}

Strings with_linked_targets(const Project& project, Strings names) {
  Strings known;
  for (const TargetSpec& target : project.targets) known.push_back(target.name);
  for (const std::string& name : names) {
    if (contains(known, name)) continue;
    throw InputError(fmt::format("{} has no target {}", project.name, name),
                     known.empty() ? "it has none at all: drop --targets" : suggest(name, known));
  }
  for (size_t i = project.targets.size(); i-- > 0;) {
    const TargetSpec& target = project.targets[i];
    if (contains(names, target.name)) append_new(names, target.links);
  }
  return names;
}

}  // namespace km

#include "pipeline/goal_steps.hpp"

#include "base/embedded.hpp"

namespace km {
namespace {

// Empty if no flag asks for one. Each cell, binary and source has its own.
fs::path kept_folder(const Goal& goal, const Unit& unit) {
  const Flags flags = with_effect(goal.own_flags(unit), kLeavesFiles);
  if (flags.empty()) return {};
  fs::path top = "kernmill-kept";
  for (const Flag& flag : flags) {
    if (flag.name.ends_with("keep-dir"))
      top = replace_all(flag.value, with_root({"{root}/"})[0], "");
  }
  return goal.cell.project->root / top / goal.cell.name() / goal.binary.spec->name / unit.path;
}

}  // namespace

Step new_step(const Goal& goal, std::string kind, std::string unit) {
  return {.kind = std::move(kind),
          .scope = goal.cell.project->name,
          .origin = goal.cell.project->root,
          .cell = goal.cell.name(),
          .unit = std::move(unit),
          .tool = goal.toolchain.gcc.id,
          .env = goal.toolchain.env,
          .paths = goal.paths(),
          .huge_pages = !goal.shortcuts.plain,
          .trouble = compiler_trouble,
          .uncached = goal.shortcuts.plain ? "--plain shares nothing" : ""};
}

std::vector<Input> generated_headers(const Goal& goal) {
  if (!goal.binary.spec->defaults.registration_header) return {};
  return {{.name = "_generated/torch-ext/registration.h",
           .text = std::string(embedded("templates/registration.h"))}};
}

Compile compile_of(const Goal& goal, const Unit& unit, const FrameworkForecast& includes_framework,
                   CompileNotes& notes) {
  const Shortcuts& shortcuts = goal.shortcuts;
  Compile compile{.command = goal.command(unit),
                  .blank = new_step(goal, "", unit.path),
                  .generated = generated_headers(goal),
                  .toolkit = goal.toolchain.cuda ? goal.toolchain.cuda->id : "",
                  .program = goal.program,
                  .framework_seal = goal.toolchain.framework.tree.seal,
                  .notes = &notes,
                  .real_paths = goal.for_here,
                  .kept = kept_folder(goal, unit)};
  if (unit.language == Language::cuda &&
      (shortcuts.always || includes_framework(goal.cell.source_root(), unit)))
    compile.cuts = {shortcuts.narrowing, shortcuts.slicing};
  if (shortcuts.probing) compile.subject = fmt::format("{}\n{}", goal.binary.spec->name, unit.path);
  if (goal.binary.needs.torch && goal.cell.variant.framework != Framework::torch_stable)
    compile.torch_headers = goal.framework_path("include");
  // The extension's id differs between cells and commits.
  if (!goal.id.empty() && unit.language != Language::cuda) {
    const auto source = try_read_file(goal.cell.source_root() / unit.path);
    compile.shares_object = !source || !has(*source, "_EXTENSION_NAME");
  }
  return compile;
}

}  // namespace km

#include "pipeline/wheel_settings.hpp"

#include "base/glob.hpp"
#include "base/process.hpp"
#include "project/misspellings.hpp"
#include "project/package_files.hpp"

namespace km {
namespace {

void require_hook(const WheelSettings& settings, const fs::path& root) {
  const std::string& program = settings.before_pack[0];
  const bool in_project = has(program, "/");
  if (in_project ? fs::exists(root / program) : !find_program(program).empty()) return;
  const std::string hint =
      in_project ? path_hint(root, program) : typo_hint(program, {"python3", "bash", "make"});
  settings.origin.find("before-pack")
      .fail(fmt::format("names {}, which {}", program,
                        in_project ? "does not exist" : "is not on PATH"),
            hint.empty() ? "name a program on PATH, or give its path from the project's folder"
                         : hint);
}

void require_listed(const WheelSettings& settings, const Cell& cell) {
  for (const CellBinary& binary : cell.binaries) {
    const auto lists_it = [&](const std::string& pattern) {
      return glob_matches(replace_all(pattern, "{arch}", cell.needs.cpu), binary.path);
    };
    if (binary.spec->in_variant || binary.spec->is_static ||
        std::ranges::any_of(*settings.native_files, lists_it))
      continue;
    settings.origin.find("native-files")
        .fail(fmt::format("does not list {}", binary.path),
              fmt::format("add a pattern for it, or correct the target {}", binary.spec->name));
  }
}

}  // namespace

void check_packing_settings(const ProjectWheels& project) {
  const WheelSettings& settings = project.settings;
  // A hook may add and remove any file.
  if (!settings.before_pack.empty()) return require_hook(settings, project.distribution.root);
  const Value package = project.distribution.setting("package");
  if (package.find("include") || package.find("executable"))
    package_files(project.distribution);  // for a pattern that matches nothing
  for (const WheelPlan& wheel : project.wheels) {
    if (settings.native_files) require_listed(settings, *wheel.cell);
  }
}

}  // namespace km

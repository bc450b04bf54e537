#include "pipeline/side_files.hpp"

#include "base/console.hpp"
#include "base/error.hpp"
#include "base/user_files.hpp"
#include "project/package_files.hpp"

namespace km {

fs::path resolved(const fs::path& path) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(fs::absolute(path), error);
  return error ? fs::absolute(path) : real;
}

fs::path build_folder(const BuildOptions& options, const Project& project) {
  return resolved(options.out.empty() ? project.root / "build" : fs::path(options.out));
}

std::string side_file_obstacle(const fs::path& path, const BuildOptions& options,
                               const std::list<PlannedProject>& projects) {
  if (is_stream(path)) return {};
  const fs::path file = resolved(path);
  for (const PlannedProject& planned : projects) {
    const Project& project = planned.project;
    for (const std::string& package : project.hub
                                          ? Strings{project.python_dir()}
                                          : package_roots(load_distribution(project.root))) {
      if (lies_in(file, resolved(project.root / package)))
        return "it would lie among the Python sources of " + project.name;
    }
    const fs::path out = build_folder(options, project);
    for (const Cell& cell : planned.matrix.cells) {
      if (lies_in(file, out / cell.variant.name()) ||
          lies_in(file, out / project.name / cell.variant.name())) {
        return "it would lie inside a variant";
      }
    }
  }
  return {};
}

void claim_report(const BuildOptions& options, const std::list<PlannedProject>& projects) {
  if (options.report.empty()) return;
  claim_file(options.report, "--report", [](const fs::path& file) {
    const Value report = read_json(file);
    return report.find("format") && report.find("variants");
  });
  if (const std::string why = side_file_obstacle(options.report, options, projects); !why.empty()) {
    throw InputError(fmt::format("--report cannot write {}: {}", options.report, why),
                     "name another file");
  }
}

bool may_write_databases(const std::list<PlannedProject>& projects) {
  return std::ranges::all_of(projects, [](const PlannedProject& planned) {
    const fs::path file = planned.project.root / "build/compile_commands.json";
    const std::string text = is_file(file) ? read_file(file) : "";
    if (!fs::is_symlink(file) && (!has(text, "{") || has(text, "\"-nostdlibinc\""))) return true;
    console::warning(display_path(file) + " is another tool's, so none is written for the editor");
    return false;
  });
}

}  // namespace km

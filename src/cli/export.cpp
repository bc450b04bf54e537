#include "base/console.hpp"
#include "base/error.hpp"
#include "base/locks.hpp"
#include "cli/commands.hpp"
#include "engine/step_cache.hpp"
#include "package/cmake_export.hpp"
#include "pipeline/settings.hpp"
#include "plan/binaries.hpp"
#include "project/source_tree.hpp"

namespace km::cli {
namespace {

struct ExportFlags {
  std::string dir = ".";
  std::string out;
  MatrixOptions matrix;
  bool no_copy = false;
  bool force = false;
};

fs::path export_folder(const Project& project, const ExportFlags& flags) {
  if (flags.out.empty()) throw InputError("--out cannot be empty", "name a folder");
  const fs::path dir = canonical_folder(flags.out);
  const bool ours = is_file(dir / kExportListing);
  const char* problem = fs::exists(dir) && !is_dir(dir) ? "is a file"
                        : project.hub && lies_in(dir, project.root / project.python_dir())
                            ? "lies in its package"
                        : flags.no_copy              ? nullptr
                        : lies_in(project.root, dir) ? "holds its sources"
                        // Marked as an export, the folder would no longer count among the sources.
                        : lies_in(dir, project.root) && is_dir(dir) && !ours && !fs::is_empty(dir)
                            ? "has other files of the project"
                            : nullptr;
  if (problem == nullptr) return dir;
  throw InputError(
      fmt::format("{} cannot take the export of {}: it {}", dir.string(), project.name, problem),
      "name another folder with --out; with --no-copy, the project's own will do");
}

// `load_project` checks only the tables that kernmill itself compiles.
void warn_of_missing_sources(const Project& project, const Strings& backends) {
  for (const SourceGroup& table : project.kernel.tables()) {
    if (!contains(backends, table.backend)) continue;
    for (const std::string& file : table.files) {
      if (is_file(project.root / file) || file == "torch-ext/registration.h") continue;
      console::warning(fmt::format("[kernel.{}] names {}, which is not a file", table.label, file));
    }
  }
}

int export_cmake(const ExportFlags& flags) {
  const Axes axes = parse_axes(flags.matrix);
  const Project project = load_project(flags.dir);
  sweep_project(project.root);
  StepCache cache(cache_dir());
  FileDigests& digests = cache.digests();
  const ExportOptions options{
      .identity = project.hub ? identify(project, {}, digests) : Identity{},
      .out = export_folder(project, flags),
      .copy_sources = !flags.no_copy,
      .backends = axes.backends,
      .targets = with_linked_targets(project, split_values(flags.matrix.targets)),
      .archs = axes.archs};
  const FileSet files =
      cmake_export(project, load_table(project.toolchain_table), options, digests);
  const Strings& backends = axes.backends.empty() ? project.backends : axes.backends;
  warn_of_missing_sources(project, backends);
  const Strings changed =
      write_export(options.out, files, options.copy_sources, flags.force, digests);

  if (flags.matrix.json) {
    Strings paths;
    for (const auto& [path, file] : files) paths.push_back(path);
    print(to_json(Value::table()
                      .set("format", 1)
                      .set("path", options.out.string())
                      .set("backends", backends)
                      .set("files", paths)
                      .set("changed", changed)));
    return 0;
  }
  print(display_path(options.out));
  console::print(fmt::format("exported {} for {}; the head of CMakeLists.txt says how to build it",
                             project.name, join(backends, ", ")));
  return 0;
}

}  // namespace

void add_export(Subcommand root) {
  const auto flags = std::make_shared<ExportFlags>();
  bool& json = flags->matrix.json;
  const Subcommand command =
      root.command("export", "Write a project that builds without kernmill", json,
                   []() -> int {
                     throw InputError("name the build system", "`kernmill export cmake --out DIR`");
                   })
          .command("cmake", "A stand-alone CMake project, also for Windows, macOS, ROCm and XPU",
                   json, [=] { return export_cmake(*flags); });
  command.option("DIR", flags->dir, "The project's folder (default: this one)");
  command.option("--out", flags->out, "Where CMakeLists.txt and a copy of the sources go")
      .value_name("DIR")
      .required();
  command.list("--backends", flags->matrix.backends, "Only these backends, like cpu,metal");
  command.list("--targets", flags->matrix.targets, "Only these targets of pyproject.toml");
  command.list("--archs", flags->matrix.archs, "The default of KERNMILL_CUDA_ARCHS, like 8.0,9.0a");
  command.flag("--no-copy", flags->no_copy, "Refer to the sources where they are");
  command.flag("--force", flags->force,
               "Replace files there that were edited or are not kernmill's");
}

}  // namespace km::cli

#include "release/ci_advice.hpp"

#include "base/console.hpp"
#include "objects/elf.hpp"
#include "publish/workflow_signature.hpp"
#include "release/ci_project.hpp"

namespace km {
namespace {

void advise_on_program(const CiFile& program) {
  if (!program.is_stale()) return;
  console::print(fmt::format("the jobs run this kernmill, so commit {} ({}); or pass --install",
                             display_path(program.path), format_size(program.due.size())));
  const auto is_glibc = [](const std::string& name) {
    return starts_with_any(name, {"libc.", "libm.", "libdl.", "libpthread.", "librt.", "ld-"});
  };
  if (!std::ranges::all_of(parse_elf(program.due, "kernmill").needed, is_glibc)) {
    console::warning(
        "it is linked to this system's libraries, which a job installs with apt if its system has "
        "the same versions; the kernmill of `make dist` needs none");
  }
}

void advise_on_renewal(const WorkflowProject& facts, const CiFiles& files) {
  const CiFile& workflow = files.back();
  Strings dropped = workflow_flags(workflow.present);
  for (const std::string& flag : workflow_flags(workflow.due)) std::erase(dropped, flag);
  if (!dropped.empty()) {
    console::warning(fmt::format(
        "the workflows no longer have {}, with which they were last written", join(dropped, ", ")));
  }
  for (const auto& steps : facts.steps) {
    if (std::ranges::any_of(files, [&](const CiFile& file) { return has(file.due, steps.second); }))
      continue;
    console::warning(fmt::format("no job runs `{}` of {}", steps.first, steps_file(facts.name)));
  }
}

void advise_on_platforms(const Project& project, const WorkflowProject& facts,
                         const WorkflowOptions& options) {
  Strings lines;
  for (const auto& [job, cells] : facts.platforms) {
    for (const PlatformCell& cell : cells) {
      if (!cell.torch_build.empty()) {
        append_new(lines, {"the Torch jobs for Windows fail until the repository's variable "
                           "KERNMILL_TORCH_INDEX names an index of Torch's builds"});
      }
      if (contains(cell.packages, "torch")) {
        append_new(lines,
                   {"the CUDA jobs for Windows on ARM64 fail until the repository's variable "
                    "KERNMILL_WINDOWS_ARM64_TORCH holds pip's arguments for a Torch"});
      }
      if (!cell.cuda.empty() &&
          !contains(facts.cuda_variants, "cu" + replace_all(cell.cuda, ".", "")) &&
          !facts.cuda_variants.empty()) {
        append_new(lines,
                   {fmt::format("{} gets CUDA {}, in place of the matrix's", job, cell.cuda)});
      }
    }
  }
  for (const std::string& line : lines) console::print(line);
  for (const ExportPlatform& platform : export_platforms()) {
    const std::string name = platform.cpu + "-" + platform.os;
    const auto lists_it = [&](const auto& backend) { return contains(backend.second, name); };
    if (facts.compiled && options.platforms.empty() && !facts.platforms.contains(platform.job) &&
        std::ranges::any_of(project.platforms, lists_it)) {
      console::warning(fmt::format("`platforms` lists {}, but no cell can be built there", name));
    }
  }
}

void advise_on_tests(const WorkflowProject& facts, const WorkflowOptions& options) {
  for (const std::string& system : unexcused_builds(facts, options)) {
    console::print(fmt::format(
        "no job tests the builds for {0}, so releases fail; `--untested {0}` releases them",
        system));
    if (is_one_of(system, {"windows", "macos"}))
      console::print(
          fmt::format("`{}` in [tool.kernmill.test] names tests for such a job", system));
  }
  const auto has_cuda = [](const auto& cpu) { return contains(cpu.second, "cuda"); };
  if (!facts.has_tests) {
    console::warning("the project has no tests folder, so nothing is tested");
  } else if (options.gpu_runner.empty() && !contains(options.untested, "cuda") &&
             std::ranges::any_of(facts.backends, has_cuda)) {
    console::print(
        "until the repository's variable KERNMILL_GPU_RUNNER names a runner, builds skip the GPU "
        "tests and releases fail; `--untested cuda` releases without them");
  }
}

void advise_on_triggers(const WorkflowProject& facts, const WorkflowOptions& options) {
  if (!options.paths.empty()) {
    console::print(
        "do not require the check `All passed`: with --paths, other changes would wait for it");
  }
  if (contains(options.release_on, "call") &&
      contains(workflow_destinations(facts, options), "pypi")) {
    console::print(
        "a called workflow cannot be PyPI's Trusted Publisher, so pass it the secret PYPI_TOKEN");
  }
}

}  // namespace

void print_ci_advice(const Project& project, const WorkflowProject& facts,
                     const WorkflowOptions& options, const CiFiles& files) {
  if (files.front().is_program) advise_on_program(files.front());
  advise_on_renewal(facts, files);
  if (facts.compiled && !facts.locked) {
    console::warning(
        "there is no kernmill.lock, so toolchains may change from run to run: run `kernmill lock`, "
        "commit the file, and write the workflows again");
  }
  advise_on_platforms(project, facts, options);
  advise_on_tests(facts, options);
  advise_on_triggers(facts, options);
}

}  // namespace km

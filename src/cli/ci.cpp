#include "base/console.hpp"
#include "base/error.hpp"
#include "base/user_files.hpp"
#include "base/utf8.hpp"
#include "cli/commands.hpp"
#include "pipeline/settings.hpp"
#include "pipeline/workspace.hpp"
#include "project/checkout.hpp"
#include "publish/secrets.hpp"
#include "publish/workflow.hpp"
#include "pypack/pep508.hpp"
#include "release/ci_platforms.hpp"

namespace km::cli {
namespace {

struct CiOptions {
  std::string dir = ".";
  WorkflowOptions workflow;
  bool check = false;
  bool force = false;
  bool json = false;
};

WorkflowProject workflow_project(const PlannedProject& planned, const fs::path& repository) {
  const Project& project = planned.project;
  // It becomes part of file names, YAML and shell commands.
  if (!is_valid_name(project.name)) {
    throw InputError(
        fmt::format("the project's name cannot stand in a workflow: {}", printable(project.name)),
        "set `name` in [project] of pyproject.toml, with only letters, digits and `-_.`");
  }
  const fs::path manifest = project.root / "pyproject.toml";
  const Value settings =
      is_file(manifest) ? read_toml(manifest).find("tool").find("kernmill") : Value();
  WorkflowProject facts{.name = replace_all(replace_all(lower(project.name), "_", "-"), ".", "-"),
                        .hub = project.hub,
                        .has_targets = !project.targets.empty(),
                        .locked = is_file(project.root / "kernmill.lock"),
                        .has_tests = settings.find("test").find("tests") ||
                                     is_dir(project.root / "tests") ||
                                     is_dir(project.root / "test"),
                        .publish = parse_publish_settings(settings.find("publish"))};
  if (project.root != repository) facts.dir = fs::relative(project.root, repository) / "";
  for (const Cell& cell : planned.matrix.cells) {
    facts.compiled = facts.compiled || cell.compiled();
    Strings& backends = facts.backends[cell.variant.cpu.empty() ? "x86_64" : cell.variant.cpu];
    const std::string backend = cell.variant.backend.empty() ? "cpu" : cell.variant.backend;
    if (is_one_of(backend, {"cpu", "cuda"})) append_new(backends, {backend});
    if (const auto& cuda = cell.needs.cuda) {
      append_new(facts.cuda_variants, {fmt::format("cu{}{}", cuda->major(), cuda->minor())});
    }
  }
  std::ranges::sort(facts.cuda_variants);
  return facts;
}

// That writes the same files again.
Strings ci_command(const std::string& dir, const WorkflowOptions& options) {
  Strings command{"kernmill", "ci", "github"};
  if (!dir.empty()) command.push_back("./" + dir);
  const auto flags = [](const WorkflowOptions& of) {
    return std::vector<std::pair<const char*, std::string>>{
        {"to", join(of.to, ",")},
        {"platforms", join(of.platforms, ",")},
        {"shards", std::to_string(of.shards)},
        {"build-shards", std::to_string(of.build_shards)},
        {"runner", of.runner},
        {"gpu-runner", of.gpu_runner},
        {"untested", join(of.untested, ",")},
        {"branches", join(of.branches, ",")},
        {"timeout", std::to_string(of.timeout)},
        {"retention", std::to_string(of.retention)},
        {"install", of.install},
        {"index-branch", of.index_branch}};
  };
  for (const auto& flag : flags(options)) {
    if (!contains(flags({}), flag))
      command.push_back(fmt::format("--{}={}", flag.first, flag.second));
  }
  return command;
}

void check_ci_limits(const WorkflowOptions& options) {
  if (std::max(options.shards, options.build_shards) > 256) {
    throw InputError("GitHub runs at most 256 jobs of one matrix", "ask for fewer shards");
  }
  if (options.runner.empty() || options.index_branch.empty()) {
    throw InputError("--runner and --index-branch cannot be empty",
                     "leave them out for the default");
  }
}

void print_ci_advice(const WorkflowProject& project, const WorkflowOptions& options) {
  if (project.compiled && !project.locked) {
    console::warning(
        "there is no kernmill.lock, so toolchains may change from run to run: run `kernmill lock`, "
        "commit the file, and write the workflows again");
  }
  if (const auto windows = project.platforms.find("windows");
      windows != project.platforms.end() &&
      std::ranges::any_of(windows->second, [](auto& cell) { return !cell.torch_build.empty(); })) {
    console::print(
        "the CUDA jobs for Windows fail until the repository's variable "
        "KERNMILL_TORCH_INDEX names an index of Torch's CUDA builds");
  }
  for (const auto& [system, cells] : project.platforms) {
    if (!project.has_tests || contains(options.untested, system)) continue;
    console::print(fmt::format(
        "no job tests the builds for {0}, so releases fail; `--untested {0}` releases them",
        system));
  }
  const auto has_cuda = [](const auto& cpu) { return contains(cpu.second, "cuda"); };
  if (!project.has_tests) {
    console::warning("the project has no tests folder, so nothing is tested");
  } else if (options.gpu_runner.empty() && !contains(options.untested, "cuda") &&
             std::ranges::any_of(project.backends, has_cuda)) {
    console::print(
        "until the repository's variable KERNMILL_GPU_RUNNER names a runner, builds skip the GPU "
        "tests and releases fail; `--untested cuda` releases without them");
  }
}

int ci_github(CiOptions options) {
  WorkflowOptions& flags = options.workflow;
  flags.branches = split_values(flags.branches);
  flags.untested = split_values(flags.untested);
  flags.to = split_values(flags.to);
  for (const std::string& name : flags.to) {
    if (contains(publish_destinations(), name)) continue;
    throw InputError(fmt::format("--to cannot be \"{}\"", name),
                     suggest(name, publish_destinations()));
  }
  check_ci_limits(flags);
  const auto projects = plan_projects({.dirs = {options.dir}});
  flags.platforms = split_values(flags.platforms);
  auto platforms = platform_cells(projects.front(), flags.platforms);
  if (platforms.empty()) require_cells(projects);
  const fs::path& root = projects.front().project.root;
  const fs::path repository = git(root, {"rev-parse", "--show-toplevel"}).value_or(root);
  WorkflowProject project = workflow_project(projects.front(), repository);
  project.platforms = std::move(platforms);
  project.uses_lfs =
      !git_records(root, {"ls-files", "-z", ":(attr:filter=lfs)", ":!build"}).empty();
  // Whoever reviews the workflow sees them, and a later change to the manifest cannot add one.
  PublishSettings served = project.publish;
  if (!flags.to.empty()) served.to = flags.to;
  project.hosts = hosts_named_by_project(served, root);
  project.cuda_packages = windows_cuda_packages(projects.front().table);

  std::map<fs::path, std::string> stale;
  Strings paths;
  Strings changed;
  for (const auto& [name, body] : github_workflows(project, flags)) {
    const fs::path path = repository / ".github/workflows" / name;
    const std::string text = sign_workflow(body, ci_command(project.dir, flags));
    // git may have checked it out with other line ends.
    const std::string present = replace_all(read_text_if_any(path), "\r\n", "\n");
    paths.push_back(display_path(path));
    if (present == text) continue;
    if (fs::exists(path) && !is_untouched_workflow(present) && !options.force && !options.check) {
      throw InputError(fmt::format("{} has been edited, or is not kernmill's", paths.back()),
                       "--force replaces it");
    }
    stale[path] = text;
    changed.push_back(paths.back());
  }
  if (options.check && !stale.empty()) {
    throw Error("these are missing or out of date: " + join(changed, ", "),
                "run this command without --check");
  }
  for (const auto& [path, text] : stale) save_file(path, text);
  if (!options.check) print_ci_advice(project, flags);
  print(
      options.json
          ? to_json(Value::table().set("format", 1).set("workflows", paths).set("changed", changed))
          : join(paths, "\n"));
  return 0;
}

}  // namespace

void add_ci(Subcommand root) {
  const auto options = std::make_shared<CiOptions>();
  WorkflowOptions& own = options->workflow;
  const Subcommand command =
      root.command("ci", "Write workflows that build, test and release", options->json,
                   []() -> int { throw InputError("name the CI service", "`kernmill ci github`"); })
          .command("github", "For GitHub Actions", options->json,
                   [=] { return ci_github(*options); });
  command.option("DIR", options->dir, "The project's folder (default: this one)");
  command.list("--to", own.to, "Destinations of a release (default: those of pyproject.toml)");
  command.list("--platforms", own.platforms,
               "Also build on windows, macos, or none of them (default: as the manifests say)");
  command.count("--shards", own.shards, "Machines that build a release (default: 4)");
  command.count("--build-shards", own.build_shards, "The same for other builds (default: 1)");
  command.option("--runner", own.runner, "For compiling (default: ubuntu-24.04)")
      .value_name("LABEL");
  command.option("--gpu-runner", own.gpu_runner, "For the CUDA tests").value_name("LABEL");
  command.list("--untested", own.untested,
               "Backends, CPUs, systems, CUDA versions or variants that a release need not test");
  command.list("--branches", own.branches, "Whose pushes are built (default: main,master)");
  command.count("--timeout", own.timeout, "Minutes for a job that compiles (default: 360)");
  command.count("--retention", own.retention, "Days to keep artifacts (default: 14)");
  command.option("--install", own.install, "What pip installs as kernmill (default: this version)")
      .value_name("REQUIREMENT");
  command.option("--index-branch", own.index_branch, "That holds the index (default: gh-pages)")
      .value_name("NAME");
  command.flag("--check", options->check, "Write nothing, and fail if a workflow is out of date");
  command.flag("--force", options->force, "Replace workflows that were edited").excludes("--check");
}

}  // namespace km::cli

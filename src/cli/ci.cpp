#include "base/console.hpp"
#include "base/error.hpp"
#include "cli/commands.hpp"
#include "pipeline/settings.hpp"
#include "release/ci_advice.hpp"
#include "release/ci_files.hpp"
#include "release/ci_project.hpp"
#include "release/ci_repository.hpp"

namespace km::cli {
namespace {

struct CiOptions {
  std::string dir = ".";
  WorkflowOptions workflow;
  bool check = false;
  bool force = false;
  bool json = false;
};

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
        {"paths", join(of.paths, ",")},
        {"release-on", join(of.release_on, ",")},
        {"tags", join(of.tags, ",")},
        {"timeout", std::to_string(of.timeout)},
        {"retention", std::to_string(of.retention)},
        {"install", of.install},
        {"index-branch", of.index_branch}};
  };
  for (const auto& flag : flags(options)) {
    if (!contains(flags({}), flag))
      command.push_back(fmt::format("--{}={}", flag.first, flag.second));
  }
  if (options.attest) command.emplace_back("--attest");
  return command;
}

void require_choices(const char* flag, const Strings& names, const Strings& choices) {
  for (const std::string& name : names) {
    if (!contains(choices, name))
      throw InputError(fmt::format("{} cannot be \"{}\"", flag, name), suggest(name, choices));
  }
}

void check_ci_flags(const WorkflowOptions& options) {
  require_choices("--to", options.to, publish_destinations());
  require_choices("--release-on", options.release_on, {"tag", "release", "call"});
  const bool on_tag = contains(options.release_on, "tag");
  if (on_tag && contains(options.release_on, "release")) {
    throw InputError("publishing a release also pushes its tag, so it would be built twice",
                     "give --release-on either `tag` or `release`");
  }
  if (!on_tag && !options.tags.empty())
    throw InputError("--tags chooses the tags that start a release", "add `--release-on tag`");
  if (std::max(options.shards, options.build_shards) > 256) {
    throw InputError("GitHub runs at most 256 jobs of one matrix", "ask for fewer shards");
  }
  if (options.runner.empty() || options.index_branch.empty()) {
    throw InputError("--runner and --index-branch cannot be empty",
                     "leave them out for the default");
  }
}

int ci_github(CiOptions options) {
  WorkflowOptions& flags = options.workflow;
  for (Strings* list : {&flags.to, &flags.platforms, &flags.untested, &flags.branches,
                        &flags.release_on, &flags.tags})
    *list = split_values(*list);
  flags.paths = split(join(flags.paths, ","), ",");
  check_ci_flags(flags);
  const auto projects = plan_projects({.dirs = {options.dir}});
  const fs::path repository = workflow_repository(projects.front().project.root);
  const WorkflowProject project = workflow_project(projects, repository, flags);
  const CiFiles files = ci_files(repository, project, flags, ci_command(project.place.dir, flags));

  Strings workflows;
  Strings changed;
  for (const CiFile& file : files) {
    if (!file.is_program) workflows.push_back(display_path(file.path));
    if (file.is_stale()) changed.push_back(display_path(file.path));
  }
  if (options.check && !changed.empty()) {
    throw Error("these are missing or out of date: " + join(changed, ", "),
                "run this command without --check");
  }
  if (!options.check) {
    if (!options.force) refuse_edited(files, project);
    write_ci_files(files);
    print_ci_advice(projects.front().project, project, flags, files);
  }
  print(
      options.json
          ? to_json(
                Value::table().set("format", 1).set("workflows", workflows).set("changed", changed))
          : join(workflows, "\n"));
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
  command.list(
      "--platforms", own.platforms,
      "Also build on windows, windows-arm64, macos, or none (default: as the manifests say)");
  command.count("--shards", own.shards, "Machines that build a release (default: 4)");
  command.count("--build-shards", own.build_shards, "The same for other builds (default: 1)");
  command.option("--runner", own.runner, "For compiling (default: ubuntu-24.04)")
      .value_name("LABEL");
  command.option("--gpu-runner", own.gpu_runner, "For the CUDA tests").value_name("LABEL");
  command.list("--untested", own.untested,
               "Backends, CPUs, systems, CUDA versions or variants that a release need not test");
  command.list("--branches", own.branches, "Whose pushes are built (default: main,master)");
  command.list("--paths", own.paths,
               "Build only changes to these patterns; `auto` is all that the project reads");
  command.list("--release-on", own.release_on,
               "What starts a release, besides a dispatch: tag, release or call");
  command.list("--tags", own.tags, "Whose pushes start a release (default: the project's own)");
  command.flag("--attest", own.attest, "Sign a release's files with GitHub's build attestations");
  command.count("--timeout", own.timeout, "Minutes for a job that compiles (default: 360)");
  command.count("--retention", own.retention, "Days to keep artifacts (default: 14)");
  command
      .option("--install", own.install,
              "What pip installs as kernmill (default: the repository carries this program)")
      .value_name("REQUIREMENT");
  command.option("--index-branch", own.index_branch, "That holds the index (default: gh-pages)")
      .value_name("NAME");
  command.flag("--check", options->check, "Write nothing, and fail if a workflow is out of date");
  command.flag("--force", options->force, "Replace workflows that were edited").excludes("--check");
}

}  // namespace km::cli

#include "cli/publish_options.hpp"

#include "base/error.hpp"
#include "cli/release_flags.hpp"
#include "cli/settings.hpp"

namespace km::cli {
namespace {

Value manifest_in(const fs::path& root, const char* name) {
  return !root.empty() && is_file(root / name) ? read_toml(root / name) : Value();
}

Strings chosen_destinations(const Strings& flags, const Strings& defaults) {
  const Strings named = split_values(flags);
  for (const std::string& name : named) {
    if (contains(publish_destinations(), name)) continue;
    throw InputError(fmt::format("--to cannot be \"{}\"", name),
                     suggest(name, publish_destinations()));
  }
  if (named.empty() && defaults.empty()) {
    throw InputError("no destination is named",
                     "pass --to with index, github, pypi or hub, or add [tool.kernmill.publish]");
  }
  return named.empty() ? defaults : named;
}

void override_repository(std::string& setting, const std::string& value, const char* flag) {
  if (value.empty()) return;
  if (!is_repository_name(value)) {
    throw InputError(fmt::format("{} cannot be \"{}\"", flag, value), "write it like owner/name");
  }
  setting = value;
}

}  // namespace

void add_publish_flags(Subcommand command, PublishOptions& options) {
  command.list("--to", options.to, "index, github, pypi or hub (default: the project's)");
  command.flag("--build", options.build_first, "Build what is needed, once the checks have passed");
  command.flag("--check", options.check, "Only run the checks that need no built file")
      .excludes("--build");
  command.flag("--dry-run", options.dry_run, "Check everything and print the plan; send nothing")
      .excludes("--check");
  command.flag("--clobber", options.clobber, "Replace published files that have other bytes");
  command.flag("--partial", options.partial, "Publish what is built, though cells are missing");
  command.option("--from", options.from, "Where it was built (default: DIR/dist and DIR/build)")
      .value_name("DIR");
  command.flag("--no-sdist", options.no_sdist, "Leave the sdist out");

  command.option("--github-repo", options.github_repo, "GitHub: where the release goes")
      .value_name("OWNER/NAME");
  command.option("--tag", options.tag, "GitHub: in place of the version's tag").value_name("TAG");
  command.flag("--draft{true}", options.draft, "GitHub: leave the release a draft")
      .choices({"true", "false"})
      .usage("[=false]");
  command.flag("--prerelease{true}", options.prerelease, "GitHub: by default, as the version is")
      .choices({"true", "false"})
      .usage("[=false]");
  command.option("--index-dir", options.index_dir, "Index: its folder").value_name("DIR");
  command.option("--index-files", options.index_files, "Index: copy the files, or link to assets")
      .choices({"local", "github"});
  command.option("--pypi-variant", options.pypi_variant, "PyPI: the one variant, like cu130")
      .value_name("NAME");
  command.option("--repo-id", options.repo_id, "Hub: the repository").value_name("OWNER/NAME");
  command.option("--branch", options.branch, "Hub: the branch (default: the version's)")
      .value_name("NAME");
  command.option("--repo-type", options.repo_type, "Hub: the kind of repository (default: kernel)")
      .choices({"kernel", "model"});
  command.flag("--private", options.is_private, "Hub: create the repository as private");
  command.flag("--create-pr", options.create_pr, "Hub: open pull requests");
  add_release_flags(command, options.release);
  add_matrix_flags(command, options, true);
  add_shared_cache_flags(command, options.build.shared_cache);
}

PublishSettings publish_settings(const PublishOptions& options, const fs::path& root) {
  PublishSettings settings = parse_publish_settings(
      manifest_in(root, "pyproject.toml").find("tool").find("kernmill").find("publish"));
  auto& [to, github, index, pypi, hub] = settings;
  to = chosen_destinations(options.to, to);
  if (options.no_sdist) github.sdist = index.sdist = pypi.sdist = false;

  override_repository(github.repository, options.github_repo, "--github-repo");
  if (!options.draft.empty()) github.draft = options.draft == "true";
  if (!options.prerelease.empty()) github.prerelease = options.prerelease == "true";

  if (!index.dir.empty()) index.dir = root / index.dir;
  if (!options.index_dir.empty()) index.dir = options.index_dir;
  if (!index.dir.empty())
    index.dir = fs::weakly_canonical(fs::absolute(index.dir) / "x").parent_path();
  if (!options.index_files.empty()) index.links_to_github = options.index_files == "github";
  index.links_to_github = index.links_to_github && contains(to, "index");

  if (!options.pypi_variant.empty()) pypi.variant = options.pypi_variant;

  const Value upstream = manifest_in(root, "build.toml").find("general").find("hub");
  if (hub.repo_id.empty()) hub.repo_id = upstream.find("repo-id").string_or("");
  if (hub.branch.empty()) hub.branch = upstream.find("branch").string_or("");
  override_repository(hub.repo_id, options.repo_id, "--repo-id");
  if (!options.branch.empty()) hub.branch = options.branch;
  if (!options.repo_type.empty()) hub.repo_type = options.repo_type;
  hub.is_private = hub.is_private || options.is_private;
  hub.create_pr = hub.create_pr || options.create_pr;
  return settings;
}

bool selects_cells(const MatrixOptions& matrix) {
  for (const Strings* axis : {&matrix.torch, &matrix.cuda, &matrix.backends, &matrix.cpus,
                              &matrix.python, &matrix.archs, &matrix.variants, &matrix.targets}) {
    if (!split_values(*axis).empty()) return true;
  }
  return matrix.local || matrix.toolchain == "host";
}

}  // namespace km::cli

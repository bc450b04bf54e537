#include "cli/commands.hpp"
#include "cli/shared_flags.hpp"
#include "release/publish_run.hpp"

namespace km::cli {
namespace {

void add_publish_flags(Subcommand command, PublishOptions& options) {
  command.list("--to", options.to, "index, github, pypi or hub (default: the project's)");
  command.flag("--build", options.build_first, "Build what is needed, once the checks have passed");
  command.flag("--check", options.check, "Only run the checks that need no built file")
      .excludes("--build");
  command.flag("--dry-run", options.dry_run, "Check everything and print the plan; send nothing")
      .excludes("--check");
  command.flag("--clobber", options.clobber, "Replace published files that have other bytes");
  command.flag("--partial", options.partial,
               "Publish what is built, though cells, targets or archs are missing");
  command.option("--from", options.from, "Where it was built (default: DIR/dist and DIR/build)")
      .value_name("DIR");
  command.flag("--no-sdist", options.no_sdist, "Leave the sdist out");
  command.list("--allow", options.allow, "Codes of findings to accept").value_name("CODE");
  command
      .list("--allow-host", options.allowed_hosts,
            "A server that the project's files may send a token to")
      .value_name("HOST");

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
  command
      .option("--pypi-variant", options.pypi_variant,
              "PyPI: the variant, like cu130; one a platform")
      .value_name("NAME");
  command.option("--repo-id", options.repo_id, "Hub: the repository").value_name("OWNER/NAME");
  command.option("--branch", options.branch, "Hub: the branch (default: the version's)")
      .value_name("NAME");
  command.option("--repo-type", options.repo_type, "Hub: the kind of repository")
      .choices({"kernel"});
  command.flag("--private", options.is_private, "Hub: upload only to a private repository");
  command.flag("--create-pr", options.create_pr, "Hub: open pull requests");
  add_release_flags(command, options.release);
  add_matrix_flags(command, options, true);
  add_shared_cache_flags(command, options.build.shared_cache);
}

}  // namespace

void add_publish(Subcommand root) {
  const auto options = std::make_shared<PublishOptions>();
  add_publish_flags(root.command("publish", "Release to GitHub, a static index, PyPI or the Hub",
                                 options->matrix.json, [=] { return run_publish(*options); }),
                    *options);
}

}  // namespace km::cli

#include "release/publish_options.hpp"

#include "base/error.hpp"
#include "pipeline/settings.hpp"
#include "publish/secrets.hpp"

namespace km {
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
  if (!index.dir.empty()) index.dir = canonical_folder(index.dir);
  if (!options.index_files.empty()) index.links_to_github = options.index_files == "github";
  index.links_to_github = index.links_to_github && contains(to, "index");

  if (!options.pypi_variant.empty()) pypi.variants = split_values({options.pypi_variant});

  const Value upstream = manifest_in(root, "build.toml").find("general").find("hub");
  if (hub.repo_id.empty()) hub.repo_id = upstream.find("repo-id").string_or("");
  if (hub.branch.empty()) hub.branch = upstream.find("branch").string_or("");
  override_repository(hub.repo_id, options.repo_id, "--repo-id");
  if (!options.branch.empty()) hub.branch = options.branch;
  if (options.is_private && !contains(to, "hub")) {
    throw InputError(
        fmt::format("--private is for the Hub, and cannot hide what goes to {}", join(to, ", ")),
        "pass `--to hub`, or drop --private");
  }
  hub.is_private = hub.is_private || options.is_private;
  hub.create_pr = hub.create_pr || options.create_pr;
  require_known_servers(settings, root, split_values(options.allowed_hosts));
  return settings;
}

}  // namespace km

#include "runs/publish_files.hpp"

#include "base/process.hpp"
#include "formats/pep508.hpp"
#include "publish/github.hpp"

namespace km {
namespace {

std::string branch_of_variants(const std::vector<HubVariant>& variants) {
  Strings branches;
  for (const HubVariant& variant : variants) {
    append_new(branches, {fmt::format("v{}", variant.metadata.find("version").integer())});
  }
  if (branches.size() == 1) return branches[0];
  throw InputError(fmt::format("the variants in {} are of several versions: {}",
                               display_path(variants[0].dir.parent_path()), join(branches, ", ")),
                   "remove the folders of the earlier version");
}

// Leaves the name empty if the files are of several releases.
void describe_release(Shipment& shipment, const fs::path& root, const PublishOptions& options) {
  Strings stems;
  Strings commits;
  std::map<std::string, std::string> variants;
  for (const DistFile& file : shipment.files) {
    append_new(stems, {file.stem()});
    if (file.record && !file.record->commit.empty()) append_new(commits, {file.record->commit});
    shipment.names_collide =
        shipment.names_collide ||
        variants.try_emplace(file.name, file.variant).first->second != file.variant;
  }
  if (stems.size() > 1) return;
  if (commits.size() > 1) {
    throw Error(fmt::format("the wheels of {} are built from several commits: {}", stems[0],
                            join(commits, ", ")),
                "build them all from one");
  }
  shipment.name = shipment.files[0].project;
  Release& release = shipment.release;
  release.version = shipment.files[0].release;
  release.tag = "v" + release.version;
  release.date = replace_all(options.release.date, "-", "");
  try {
    const Distribution distribution = root.empty() ? Distribution() : load_distribution(root);
    ReleaseOverrides overrides = options.release;
    overrides.version = release.version;
    if (!commits.empty()) overrides.commit = commits[0];
    if (canonical_name(distribution.name) == shipment.name) {
      release = resolve_release(distribution, overrides);
      shipment.source_repository = github_repository_of(root);
    }
  } catch (const InputError&) {
    // Then no project around them says what their tag is.
  }
  // Where the checkout stands now says nothing about the files.
  release.commit = commits.empty() ? lower(options.release.commit) : commits[0];
  apply_tag(release, options.tag);
}

}  // namespace

bool wants_wheels(const PublishSettings& settings) {
  return std::ranges::any_of(settings.to, [](const auto& name) { return name != "hub"; });
}

void apply_tag(Release& release, const std::string& flag) {
  const std::string tag(trim(flag.empty() ? get_env("KERNMILL_RELEASE_TAG") : flag));
  if (!tag.empty()) release.tag = tag;
}

void complete_hub_part(Shipment& shipment, const fs::path& searched, const fs::path& root,
                       const HubSettings& settings) {
  if (shipment.variants.empty()) {
    throw Error(fmt::format("there is no variant to publish in {}", display_path(searched)),
                "run `kernmill build`, or pass --build");
  }
  if (settings.branch.empty()) shipment.hub_branch = branch_of_variants(shipment.variants);
  const fs::path card = shipment.variants[0].dir.parent_path() / "CARD.md";
  if (is_file(card)) shipment.card = card;
  if (!root.empty() && is_dir(root / "benchmarks")) shipment.benchmarks = root / "benchmarks";
}

Shipment shipment_of_files(const fs::path& path, const fs::path& root,
                           const PublishOptions& options, const PublishSettings& settings) {
  Shipment shipment;
  if (contains(settings.to, "hub")) {
    shipment.variants = find_hub_variants(path);
    complete_hub_part(shipment, path, root, settings.hub);
  }
  if (!wants_wheels(settings)) return shipment;
  // Another builder's project may hold a virtual environment, with wheels of its own.
  const fs::path folder = is_dir(path / "dist") ? path / "dist" : path;
  if (is_dir(folder)) {
    shipment.files = find_dist_files(folder);
  } else if (auto file = DistFile::named(path)) {
    shipment.files.push_back(std::move(*file));
  }
  if (shipment.files.empty()) {
    throw InputError(fmt::format("there is no project, wheel or sdist at {}", display_path(path)),
                     "name a project's folder, a wheel, or a folder of wheels");
  }
  for (DistFile& file : shipment.files) file.read(folder);
  describe_release(shipment, root, options);
  return shipment;
}

}  // namespace km

#include "release/publish_files.hpp"

#include "audit/finding.hpp"
#include "base/process.hpp"
#include "package/card.hpp"
#include "package/own_outputs.hpp"
#include "pipeline/freshness.hpp"
#include "project/build_toml.hpp"
#include "project/package_files.hpp"
#include "publish/github.hpp"
#include "pypack/pep508.hpp"
#include "release/publish_sdist.hpp"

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

// A card that an earlier build left may be of an earlier template, or of none.
void add_card(Shipment& shipment, const fs::path& root) {
  const HubVariant& first = shipment.variants[0];
  const auto by_kernmill = [](const HubVariant& variant) {
    return static_cast<bool>(variant.metadata.find("provenance").find("kernmill"));
  };
  const fs::path beside = first.dir.parent_path() / "CARD.md";
  if (root.empty() || !is_file(root / "build.toml") ||
      std::ranges::none_of(shipment.variants, by_kernmill)) {
    if (is_file(beside)) shipment.card = beside;
    return;
  }
  Project project = parse_build_toml(read_toml(root / "build.toml"));
  project.root = fs::canonical(root);
  if (project.name != first.metadata.find("name").string_or("")) {
    if (is_file(beside)) shipment.card = beside;
  } else if (const auto card = render_card(project)) {
    require_tracked({{"CARD.md", SourceTree(project.root).file("CARD.md", false)}});
    shipment.scratch = std::make_shared<ScratchDir>(temporary_folder());
    shipment.card = shipment.scratch->path() / "CARD.md";
    write_file(shipment.card, *card);
  }
}

// `lineages` is by the artifact's path.
void require_same_sources(const std::map<fs::path, Lineage>& lineages) {
  const std::pair<const fs::path, Lineage>* first = nullptr;
  Strings variables{""};
  for (const auto& entry : lineages) {
    const auto& [path, lineage] = entry;
    append_new(variables, {lineage.nvcc_variables});
    if (variables.size() > 2) {
      throw Error(display_path(path) +
                      " is built with other CXXFLAGS, NVCC_APPEND_FLAGS or the like than the rest",
                  "build them all with the same");
    }
    if (lineage.sources.empty()) continue;
    if (!is_hex(lineage.sources)) {
      throw Error(display_path(path) + " is built from sources that changed during the build",
                  "build it again");
    }
    if (first == nullptr) first = &entry;
    // Where a hook has written other files, the digests leave out others.
    if (lineage.made != first->second.made || lineage.sources == first->second.sources) continue;
    throw Error(fmt::format("{} and {} are built from different sources",
                            display_path(first->first), display_path(path)),
                "build them all again, or remove the older");
  }
}

// Nothing for a project that gives no wheel, or whose version cannot be told.
std::optional<Release> present_release(Freshness& project, const ReleaseOverrides& overrides) {
  try {
    return resolve_release(project.distribution(), overrides);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

void check_named_files(const std::vector<DistFile>& files, const fs::path& root,
                       const PublishOptions& options, const PublishSettings& settings) {
  std::map<std::string, std::map<fs::path, Lineage>> releases;
  for (const DistFile& file : files) {
    refuse_editable(file);
    if (!file.record) continue;
    require_release_build(file.path, file.record->lineage, options.partial);
    releases[file.stem()][file.path] = file.record->lineage;
  }
  const auto project = Freshness::of(root.empty() ? project_around(fs::current_path()) : root);
  const auto release = project ? present_release(*project, options.release) : std::nullopt;
  for (const DistFile& file : files) {
    if (!file.wheel && options.no_sdist) continue;
    // Other versions are other releases, of which the project's sources say nothing.
    if (!release || file.project != canonical_name(project->distribution().name) ||
        file.release != release->version) {
      if (!file.wheel && releases.contains(file.stem()) && is_own_sdist(file.path))
        require_built_from(file.path, files);
    } else if (file.wheel) {
      project->require_fit_to_publish(file.path);
    } else if (is_own_sdist(file.path)) {
      ReleaseSdist(*project, *release, file.path.parent_path(), settings.index.dir)
          .require_fresh(file.path, files);
    }
  }
  for (const auto& [stem, lineages] : releases) require_same_sources(lineages);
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

MatrixOptions for_release(MatrixOptions matrix, const fs::path& root) {
  matrix.ambient_archs = false;
  matrix.locked = matrix.locked || is_file(root / "kernmill.lock");
  return matrix;
}

void refuse_editable(const DistFile& file) {
  if (!file.editable) return;
  throw Error(display_path(file.path) + " is an editable wheel, which holds no code",
              "remove it, and build without --editable");
}

void complete_hub_part(Shipment& shipment, const fs::path& searched, const fs::path& root,
                       const HubSettings& settings) {
  if (shipment.variants.empty()) {
    throw Error(fmt::format("there is no variant to publish in {}", display_path(searched)),
                "run `kernmill build`, or pass --build");
  }
  if (settings.branch.empty()) shipment.hub_branch = branch_of_variants(shipment.variants);
  add_card(shipment, root);
  if (root.empty() || !is_dir(root / "benchmarks")) return;
  SourceTree tree(fs::canonical(root));
  const SourceFiles files = benchmark_files(tree);
  require_tracked(files);
  shipment.benchmarks = root / "benchmarks";
  for (const auto& [path, file] : files)
    shipment.benchmark_files.push_back(fs::path(path).filename());
}

Shipment shipment_of_variants(const fs::path& path, const fs::path& root,
                              const HubSettings& settings, bool partial) {
  const auto freshness = Freshness::of(root);
  Shipment shipment{.variants = find_hub_variants(path, [&](const HubVariant& variant) {
                      return freshness && freshness->is_current(variant.dir);
                    })};
  complete_hub_part(shipment, path, root, settings);
  std::map<fs::path, Lineage> lineages;
  for (const HubVariant& variant : shipment.variants) {
    require_release_build(variant.dir,
                          lineages[variant.dir] = Lineage::of_variant(variant.metadata), partial);
    if (freshness) freshness->require_fit_to_publish(variant.dir);
  }
  require_same_sources(lineages);
  return shipment;
}

Shipment shipment_of_files(const fs::path& path, const fs::path& root,
                           const PublishOptions& options, const PublishSettings& settings) {
  Shipment shipment;
  if (contains(settings.to, "hub"))
    shipment = shipment_of_variants(path, root, settings.hub, options.partial);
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
  check_named_files(shipment.files, root, options, settings);
  describe_release(shipment, root, options);
  return shipment;
}

}  // namespace km

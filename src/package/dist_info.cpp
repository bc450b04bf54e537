#include "package/dist_info.hpp"

#include "base/user_files.hpp"
#include "project/description.hpp"
#include "project/package_files.hpp"
#include "project/requirements.hpp"

namespace km {
namespace {

std::string version_file_text(const std::string& path, const std::string& version) {
  if (!path.ends_with(".py")) return version + "\n";
  const PyVersion parsed = PyVersion::parse(version).value();
  Strings parts;
  for (const uint64_t number : parsed.release) parts.push_back(std::to_string(number));
  if (parsed.pre) parts.push_back(fmt::format("\"{}{}\"", parsed.pre->kind, parsed.pre->number));
  if (parsed.post) parts.push_back(fmt::format("\"post{}\"", *parsed.post));
  if (parsed.dev) parts.push_back(fmt::format("\"dev{}\"", *parsed.dev));
  if (!parsed.local.empty()) parts.push_back(fmt::format("\"{}\"", parsed.local));
  return fmt::format(
      "# Written by kernmill.\n__version__ = version = \"{}\"\n"
      "__version_tuple__ = version_tuple = ({}{})\n",
      version, join(parts, ", "), parts.size() == 1 ? "," : "");
}

WheelMetadata assemble(const Distribution& distribution, const std::string& version,
                       const Requirements& requirements, const Strings& dynamic) {
  const Description description = describe(distribution);
  const bool imports =
      description.fields.has("Import-Name") || description.fields.has("Import-Namespace");
  CoreMetadata core{.body = description.fields.body};
  core.add("Metadata-Version", imports ? "2.5" : "2.4");
  core.add("Name", distribution.name).add("Version", version);
  append(core.headers, description.fields.headers);
  for (const Requirement& requirement : requirements.scopes.at("all")) {
    core.add("Requires-Dist", requirement.str());
  }
  for (const auto& [extra, list] : requirements.extras) {
    core.add("Provides-Extra", extra);
    for (const Requirement& requirement : list) {
      core.add("Requires-Dist", requirement.when(Marker::for_extra(extra)).str());
    }
  }
  for (const std::string& field : dynamic) core.add("Dynamic", field);

  const std::string folder = release_stem(distribution, version) + ".dist-info/";
  WheelMetadata metadata{version, {{.name = folder + "METADATA", .text = core.str()}}};
  if (!description.entry_points.empty()) {
    metadata.dist_info.push_back(
        {.name = folder + "entry_points.txt", .text = description.entry_points});
  }
  for (const auto& [path, text] : description.licenses) {
    metadata.dist_info.push_back(
        {.name = fmt::format("{}licenses/{}", folder, path), .text = text});
  }
  if (const auto path = version_file_path(distribution)) {
    metadata.generated.push_back({.name = *path, .text = version_file_text(*path, version)});
  }
  return metadata;
}

}  // namespace

WheelMetadata wheel_metadata(const Distribution& distribution, const Release& release,
                             const WheelFlavor& flavor, const Strings& cell_requirements) {
  Requirements requirements = read_requirements(distribution).narrowed(flavor);
  add_cell_requirements(distribution, cell_requirements, requirements.scopes["all"]);
  return assemble(distribution, wheel_version(distribution, release, flavor), requirements, {});
}

WheelMetadata source_metadata(const Distribution& distribution, const Release& release) {
  const Requirements requirements = read_requirements(distribution);
  Strings dynamic;
  if (distribution.is_dynamic("dependencies")) dynamic.emplace_back("Requires-Dist");
  if (requirements.scopes.size() > 1) dynamic.emplace_back("Provides-Extra");
  return assemble(distribution, release.version, requirements, dynamic);
}

fs::path write_dist_info(const Distribution& distribution, const WheelMetadata& metadata,
                         const fs::path& dir) {
  fs::path folder = dir / (release_stem(distribution, metadata.version) + ".dist-info");
  // An installed one has a RECORD.
  claim_place(folder, [](const fs::path& own) {
    return is_file(own / "METADATA") && !is_file(own / "RECORD");
  });
  for (const WheelEntry& entry : metadata.dist_info) write_file(dir / entry.name, entry.text);
  return folder;
}

std::string release_stem(const Distribution& distribution, const std::string& version) {
  return WheelName{distribution.name, PyVersion::parse(version).value()}.stem();
}

}  // namespace km

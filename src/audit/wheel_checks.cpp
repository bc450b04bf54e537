#include "audit/wheel_checks.hpp"

#include <set>

#include "audit/wheel_faults.hpp"
#include "base/utf8.hpp"
#include "pypack/entry_points.hpp"
#include "pypack/pep508.hpp"
#include "pypack/wheel_layout.hpp"
#include "pypack/wheel_record.hpp"

namespace km {
namespace {

constexpr uint64_t kMaxWheelFile = 16 << 10;
constexpr uint64_t kMaxEntryPoints = 1 << 20;
constexpr size_t kMaxDataFolders = 100;
constexpr size_t kMaxFieldSize = 1 << 16;

constexpr WheelRule kBadName{"wheel-layout", "has a file name that installers refuse",
                             "name it NAME-VERSION-PYTHON-ABI-PLATFORM.whl, with `_` for each `-` "
                             "within a part"};
constexpr WheelRule kNotOneInfo{"wheel-layout", "does not have exactly one .dist-info folder",
                                "build it again from a clean folder"};
constexpr WheelRule kMissing{"wheel-layout", "lacks a file that every wheel needs",
                             "build it again; `wheel pack` writes RECORD"};
constexpr WheelRule kTooLarge{"wheel-metadata", "is too large to be checked",
                              "move long texts into files of their own"};
constexpr WheelRule kNotUtf8{"wheel-metadata", "is not UTF-8",
                             "save the README and the project's metadata as UTF-8"};
constexpr WheelRule kStrayLine{"wheel-metadata",
                               "has a line among its headers that is none, which hides the rest",
                               "indent each further line of a value, and put a blank line before "
                               "the description"};
constexpr WheelRule kBadWheelFile{"wheel-metadata", "does not say how to install the wheel",
                                  "write `Wheel-Version: 1.0`, and `Root-Is-Purelib: false` or "
                                  "`true`"};
constexpr WheelRule kBadEntryPoints{"wheel-metadata", "is malformed",
                                    "write each as `name = module:function`, under a `[group]`"};
constexpr WheelRule kOtherTags{"wheel-tags", "has other tags than the file name",
                               "do not rename a wheel; `kernmill retag` changes both"};
constexpr WheelRule kNoPython{"wheel-tags", "has tags that no Python accepts",
                              "with `kernmill retag`, choose tags like cp312-cp312, cp310-abi3 or "
                              "py3-none; only the last goes with the platform `any`"};
constexpr WheelRule kOtherName{"wheel-version", "does not have one project name throughout",
                               "change the name in the project and build again"};
constexpr WheelRule kOtherVersion{"wheel-version", "does not have one version throughout",
                                  "do not rename a wheel; `kernmill retag --local-version` changes "
                                  "the label in every place"};

std::string choose_dist_info(const WheelFile& wheel, WheelFaults& faults) {
  const Strings folders = top_folders(wheel.zip.members(), ".dist-info");
  if (folders.empty()) faults.add(kNotOneInfo, "", "there is none at the top level");
  std::string chosen;
  for (const std::string& folder : folders) {
    if (folders.size() > 1) faults.add(kNotOneInfo, "", folder);
    if (chosen.empty() || (wheel.name && folder == wheel.name->dist_info())) chosen = folder;
  }
  return chosen;
}

// Null if it is missing, damaged or too large.
const ZipMember* find_info(const WheelFile& wheel, const char* leaf, uint64_t limit,
                           WheelFaults& faults) {
  const ZipMember* member = wheel.zip.find(wheel.info_path(leaf));
  if (member == nullptr || wheel.digest_of(*member).empty()) return nullptr;
  if (member->size <= limit) return member;
  faults.add(kTooLarge, member->name,
             fmt::format("{}; the limit is {}", format_size(member->size), format_size(limit)));
  return nullptr;
}

std::optional<std::string> read_info(const WheelFile& wheel, const char* leaf, uint64_t limit,
                                     WheelFaults& faults) {
  const ZipMember* member = find_info(wheel, leaf, limit, faults);
  if (member == nullptr) return std::nullopt;
  std::string text = wheel.zip.read_small(*member, limit);
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    if (!is_utf8(line)) faults.add(kNotUtf8, member->name, line);
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  }
  return text;
}

std::optional<CoreMetadata> read_headers(const WheelFile& wheel, const char* leaf, uint64_t limit,
                                         WheelFaults& faults) {
  const auto text = read_info(wheel, leaf, limit, faults);
  if (!text) return std::nullopt;
  const std::string file = wheel.info_path(leaf);
  CoreMetadata parsed = CoreMetadata::parse(*text);
  if (parsed.headers.size() == kMaxMetadataHeaders) {
    faults.add(kTooLarge, file, fmt::format("the limit is {} headers", kMaxMetadataHeaders));
  } else if (parsed.stray_line != 0) {
    const std::string line = parsed.body.substr(0, parsed.body.find('\n'));
    faults.add(kStrayLine, file, fmt::format("line {}: {}", parsed.stray_line, line));
  }
  // Parsed, a field takes many times its own size.
  std::erase_if(parsed.headers, [&](const CoreMetadata::Header& header) {
    const bool too_large = header.value.size() > kMaxFieldSize &&
                           !is_one_of(lower(header.key), {"description", "license"});
    if (too_large)
      faults.add(kTooLarge, file, header.key + " is over " + format_size(kMaxFieldSize));
    return too_large;
  });
  return parsed;
}

void check_tags(const WheelName& name, const CoreMetadata& info, const std::string& file,
                WheelFaults& faults) {
  // Some builders write sets of tags here too, as in the file name.
  std::set<std::string> unseen;
  for (const std::string& tag : name.tags()) unseen.insert(tag);
  const std::set<std::string> named = unseen;
  for (const std::string& line : info.get_all("Tag")) {
    constexpr size_t kMaxFileName = 255;
    const auto sets =
        line.size() > kMaxFileName ? std::nullopt : WheelName::parse("a-0-" + line + ".whl");
    for (const std::string& tag : sets ? sets->tags() : Strings{line}) {
      if (!named.contains(tag)) faults.add(kOtherTags, file, "only in WHEEL: " + tag);
      unseen.erase(tag);
    }
  }
  for (const std::string& tag : unseen) faults.add(kOtherTags, file, "only in the name: " + tag);
  if (info.get("Build") != name.build) {
    faults.add(kOtherTags, file,
               fmt::format("the build tag is `{}` in WHEEL, and `{}` in the name",
                           info.get("Build"), name.build));
  }
}

void check_wheel_file(const WheelFile& wheel, WheelFaults& faults) {
  const auto info = read_headers(wheel, "WHEEL", kMaxWheelFile, faults);
  if (!info) return;
  const std::string file = wheel.info_path("WHEEL");
  const auto complain = [&](const std::string& key) {
    faults.add(kBadWheelFile, file, key + (info->has(key) ? ": " + info->get(key) : " is missing"));
  };
  if (!info->get("Wheel-Version").starts_with("1.")) complain("Wheel-Version");
  if (!is_one_of(lower(info->get("Root-Is-Purelib")), {"true", "false"})) {
    complain("Root-Is-Purelib");
  }
  if (lower(info->get("Root-Is-Purelib")) == "true") check_pure_root(wheel, faults);
  if (wheel.name) check_tags(*wheel.name, *info, file, faults);
}

void check_identity(const WheelFile& wheel, const CoreMetadata& metadata, WheelFaults& faults) {
  std::vector<std::pair<std::string, FolderName>> places;
  if (wheel.name)
    places.push_back({"the file name", {wheel.name->name, wheel.name->version.str()}});
  Strings folders = top_folders(wheel.zip.members(), ".data");
  folders.resize(std::min(folders.size(), kMaxDataFolders));
  folders.insert(folders.begin(), wheel.dist_info);
  for (const std::string& folder : folders) places.emplace_back(folder, parse_folder_name(folder));
  if (metadata.has("Name") && metadata.has("Version")) {
    places.push_back({"METADATA", {metadata.get("Name"), metadata.get("Version")}});
  }
  const FolderName& first = places[0].second;
  bool one_name = true;
  bool one_version = true;
  for (const auto& [place, says] : places) {
    one_name &= canonical_name(says.name) == canonical_name(first.name);
    one_version &= PyVersion::parse(says.version) == PyVersion::parse(first.version);
  }
  for (const auto& [place, says] : places) {
    if (!one_name) faults.add(kOtherName, "", fmt::format("`{}` in {}", says.name, place));
    if (!one_version) faults.add(kOtherVersion, "", fmt::format("`{}` in {}", says.version, place));
  }
}

void check_dist_info(const WheelFile& wheel, WheelFaults& faults) {
  for (const char* leaf : {"METADATA", "WHEEL", "RECORD"}) {
    const std::string path = wheel.info_path(leaf);
    if (wheel.zip.find(path) == nullptr) faults.add(kMissing, "", path);
  }
  check_wheel_file(wheel, faults);
  if (const ZipMember* record = find_info(wheel, "RECORD", kMaxRecordSize, faults)) {
    check_record(wheel, *record, faults);
  }
  if (const auto text = read_info(wheel, "entry_points.txt", kMaxEntryPoints, faults)) {
    for (const std::string& problem : entry_point_problems(*text)) {
      faults.add(kBadEntryPoints, wheel.info_path("entry_points.txt"), problem);
    }
  }
  const auto metadata = read_headers(wheel, "METADATA", kMaxMetadataSize, faults);
  const CoreMetadata none;
  check_identity(wheel, metadata ? *metadata : none, faults);
  if (!metadata) return;
  check_metadata(*metadata, wheel.info_path("METADATA"), faults);
  check_metadata_for_pypi(wheel, *metadata, faults);
}

}  // namespace

void check_wheel(const fs::path& path, const ZipReader& zip, const Strings& sha256_by_member,
                 Findings& findings) {
  const std::string file_name = path.filename().string();
  WheelFaults faults;
  WheelFile wheel{zip, sha256_by_member, WheelName::parse(file_name)};
  if (!wheel.name) {
    faults.add(kBadName, "", file_name);
  } else if (!wheel.name->is_installable()) {
    for (const std::string& tag : wheel.name->tags()) faults.add(kNoPython, "", tag);
  }
  wheel.dist_info = choose_dist_info(wheel, faults);
  check_members(wheel, faults);
  if (!wheel.dist_info.empty()) check_dist_info(wheel, faults);
  check_file_for_pypi(wheel, file_name, faults);
  faults.move_to(findings);
}

}  // namespace km

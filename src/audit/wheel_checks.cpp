// What installers need of a wheel as a file: safe paths, a true RECORD, and metadata that agrees
// with its name. Each WheelRule gives at most one finding for each file, however often it is
// broken.
#include "audit/wheel_checks.hpp"

#include <set>

#include "base/error.hpp"
#include "base/utf8.hpp"
#include "objects/elf.hpp"
#include "pypack/entry_points.hpp"
#include "pypack/pep508.hpp"
#include "pypack/wheel_layout.hpp"
#include "pypack/wheel_record.hpp"

namespace km {
namespace {

constexpr size_t kMaxEvidence = 20;

constexpr WheelRule kUnsafe{"wheel-layout", "has members that cannot be installed safely",
                            "give each a plain relative path, with `/` between its parts"};
constexpr WheelRule kClash{"wheel-layout", "has several members for one path",
                           "keep one of each; adding to a ZIP file does not replace"};
constexpr WheelRule kLink{"wheel-layout", "has symbolic links, which install as small text files",
                          "ship each file once, and a library under its SONAME"};
constexpr WheelRule kGarbled{"wheel-layout",
                             "has names that are not marked as UTF-8, which pip garbles",
                             "pack it with `wheel pack`"};
constexpr WheelRule kNoScheme{"wheel-layout", "has files in .data that have no destination",
                              "move them into purelib, platlib, headers, scripts or data"};
constexpr WheelRule kNativeInPurelib{"wheel-layout", "has native code in its purelib folder",
                                     "move it to platlib, or to the top of the wheel"};
constexpr WheelRule kNativeInPureRoot{"wheel-purelib",
                                      "has native code, but says that it is pure Python",
                                      "write `Root-Is-Purelib: false` in WHEEL"};

// "name-1.0.data/scripts/x" is the scheme "scripts" and the path "x". Without a scheme if it is
// directly in the folder, and nothing if it is not in such a folder.
struct DataPath {
  std::string_view scheme;
  std::string_view path;
};

std::optional<DataPath> data_path(std::string_view name) {
  const size_t top = name.find('/');
  if (top == name.npos || !name.substr(0, top).ends_with(".data")) return std::nullopt;
  name.remove_prefix(top + 1);
  const size_t scheme = name.find('/');
  if (scheme == name.npos) return DataPath{{}, name};
  return DataPath{name.substr(0, scheme), name.substr(scheme + 1)};
}

// Code for a CPU: a GPU's code, which is ELF too, is data to an installer.
bool is_native(const WheelFile& wheel, const ZipMember& member) {
  if (member.size < kElfStart || wheel.digest_of(member).empty()) return false;
  const std::string start = wheel.zip.read_start(member, kElfStart);
  if (is_cpu_elf(start)) return true;
  return start.starts_with("MZ") && (member.name.ends_with(".pyd") ||
                                     member.name.ends_with(".dll") || member.name.ends_with(".so"));
}

void check_name(const ZipMember& member, WheelFaults& faults) {
  std::string_view path = member.name;
  if (member.is_folder()) path.remove_suffix(1);
  const std::string_view problem = member_path_problem(path);
  if (!problem.empty()) {
    faults.add(kUnsafe, "", fmt::format("`{}` {}", member.name, problem));
  } else if (!is_ascii(path) && (member.flags & zip::kUtf8Name) == 0) {
    faults.add(kGarbled, "", member.name);
  }
}

constexpr const char* kRepack = "after any change to a wheel's files, pack it with `wheel pack`";
constexpr WheelRule kMalformed{"wheel-record", "is not CSV of path, hash and size", kRepack};
constexpr WheelRule kAbsent{"wheel-record", "lists files that the wheel does not have", kRepack};
constexpr WheelRule kUnlisted{"wheel-record", "leaves out files of the wheel", kRepack};
constexpr WheelRule kChanged{"wheel-record", "has the wrong hash or size for some files", kRepack};
constexpr WheelRule kBadHash{"wheel-record", "lacks a strong hash, or misspells it",
                             "write `sha256=` and the digest in URL-safe base64, without padding"};
constexpr WheelRule kOtherHash{
    "not-checked", "has hashes other than SHA-256, which are not compared", "use SHA-256"};

bool is_url_safe(std::string_view digest) {
  return std::all_of(digest.begin(), digest.end(),
                     [](char c) { return is_word_char(c) || c == '-'; });
}

void check_row(const RecordRow& row, const ZipMember& member, const std::string& digest,
               const std::string& file, WheelFaults& faults) {
  const std::string expected = record_hash(digest);
  if (!row.size.empty() && parse_number(row.size) != member.size) {
    faults.add(kChanged, file,
               fmt::format("{} has {} bytes, not {}", row.path, member.size, row.size));
  } else if (starts_with_any(row.hash, {"sha384=", "sha512=", "sha3_", "blake2"})) {
    faults.add(kOtherHash, file, row.path);
  } else if (!row.hash.starts_with("sha256=") || row.hash.size() != expected.size() ||
             !is_url_safe(row.hash.substr(row.hash.find('=') + 1))) {
    faults.add(kBadHash, file, fmt::format("{} has `{}`", row.path, row.hash));
  } else if (row.hash != expected) {
    faults.add(kChanged, file, fmt::format("{} has {}, not {}", row.path, expected, row.hash));
  }
}

constexpr WheelRule kNotOnce{"wheel-metadata", "does not have each required field once",
                             "give it one Metadata-Version, one Name and one Version"};

struct FieldRule {
  const char* key;
  bool (*is_valid)(std::string_view);
  WheelRule rule;
};

template <class T>
bool parses(std::string_view text) {
  return T::parse(text).has_value();
}

// Installers must refuse a major version that they do not know.
bool is_readable_format(std::string_view text) {
  return starts_with_any(text, {"1.", "2."}) && parse_number(text.substr(2));
}

// A long one may have been folded.
bool is_requirement(std::string_view text) {
  return parses<Requirement>(replace_all(text, "\n", " "));
}

constexpr FieldRule kFields[] = {
    {"Metadata-Version",
     is_readable_format,
     {"wheel-metadata", "has a format that installers do not know", "write 2.4"}},
    {"Name",
     is_valid_name,
     {"wheel-metadata", "has no valid project name",
      "use ASCII letters and digits, with `-`, `_` or `.` between them"}},
    {"Version",
     parses<PyVersion>,
     {"wheel-metadata", "has no valid version", "write it like 1.2.0, 1.2rc1 or 1.2.dev3+cu128"}},
    {"Requires-Dist",
     is_requirement,
     {"wheel-metadata", "has requirements that installers cannot read",
      "write each like `torch>=2.9,<3; sys_platform == \"linux\"`; only == and != take `.*` or "
      "a `+label`"}},
    {"Requires-Python",
     parses<SpecifierSet>,
     {"wheel-metadata", "has no valid range of Python versions", "write it like >=3.10"}},
    {"Provides-Extra",
     is_valid_name,
     {"wheel-metadata", "has an extra without a valid name",
      "use ASCII letters and digits, with `-` between them"}},
};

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

void WheelFaults::add(const WheelRule& rule, std::string_view file, std::string_view evidence) {
  const auto [entry, is_new] = tallies_.try_emplace({&rule, std::string(file)}, findings_.size());
  if (is_new) findings_.push_back({rule.code, printable(file), rule.message, {}, rule.fix});
  Tally& tally = entry->second;
  if (++tally.count <= kMaxEvidence) findings_[tally.index].evidence.push_back(printable(evidence));
}

void WheelFaults::move_to(Findings& findings) {
  for (const auto& [key, tally] : std::exchange(tallies_, {})) {
    if (tally.count <= kMaxEvidence) continue;
    findings_[tally.index].evidence.push_back(
        fmt::format("and {} more", tally.count - kMaxEvidence));
  }
  append(findings, std::exchange(findings_, {}));
}

void check_members(const WheelFile& wheel, WheelFaults& faults) {
  std::vector<std::string_view> installed;
  for (const ZipMember& member : wheel.zip.members()) {
    check_name(member, faults);
    if (member.is_link()) faults.add(kLink, "", member.name);
    if (member.is_folder()) continue;
    const auto data = data_path(member.name);
    // Both are site-packages, like the top of the wheel.
    const bool is_library = data && is_one_of(data->scheme, {"purelib", "platlib"});
    installed.push_back(is_library ? data->path : member.name);
    if (data && !is_library && !is_one_of(data->scheme, {"headers", "scripts", "data"})) {
      faults.add(kNoScheme, "", member.name);
    }
    if (data && data->scheme == "purelib" && is_native(wheel, member)) {
      faults.add(kNativeInPurelib, "", member.name);
    }
  }
  for (const std::string& path : clashing_paths(std::move(installed))) faults.add(kClash, "", path);
}

void check_pure_root(const WheelFile& wheel, WheelFaults& faults) {
  for (const ZipMember& member : wheel.zip.members()) {
    if (!data_path(member.name) && is_native(wheel, member)) {
      faults.add(kNativeInPureRoot, "", member.name);
    }
  }
}

void check_record(const WheelFile& wheel, const ZipMember& record, WheelFaults& faults) {
  const std::vector<ZipMember>& members = wheel.zip.members();
  std::vector<bool> listed(members.size());
  RecordParser parser([&](const RecordRow& row) {
    const ZipMember* member = wheel.zip.find(row.path);
    if (member == nullptr) return faults.add(kAbsent, record.name, row.path);
    listed[member - members.data()] = true;
    const std::string& digest = wheel.digest_of(*member);
    if (member == &record || member->is_folder() || digest.empty()) return;
    check_row(row, *member, digest, record.name, faults);
  });
  try {
    wheel.zip.read(record, [&](std::string_view piece) { parser.feed(piece); });
    parser.finish();
  } catch (const Error& error) {
    return faults.add(kMalformed, record.name, error.what());
  }
  for (const ZipMember& member : members) {
    if (member.is_folder() || is_record_signature(member.name, wheel.dist_info)) continue;
    if (!listed[wheel.zip.find(member.name) - members.data()]) {
      faults.add(kUnlisted, record.name, member.name);
    }
  }
}

void check_metadata(const CoreMetadata& metadata, const std::string& file, WheelFaults& faults) {
  for (const char* key : {"Metadata-Version", "Name", "Version"}) {
    const size_t count = metadata.get_all(key).size();
    if (count == 1) continue;
    faults.add(kNotOnce, file, fmt::format("{} is there {}", key, count_of(count, "time")));
  }
  for (const FieldRule& field : kFields) {
    for (const std::string& value : metadata.get_all(field.key)) {
      if (!field.is_valid(value)) faults.add(field.rule, file, field.key + (": " + value));
    }
  }
}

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

// A wheel states its tags in its name and in WHEEL, and its version in its name, in METADATA and in
// the names of its .dist-info and .data folders. RECORD lists the paths and digests of all of them.
// `plan_retagging` works out the new texts and names, and `write_retagged` copies every other
// member as it is packed, so the cost does not depend on how hard it was to compress.
//
// Only tags that promise more than the old ones need a look at the binaries.
#include "package/retag.hpp"

#include "audit/artifact_builder.hpp"
#include "audit/audit.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/utf8.hpp"
#include "base/zip_pack.hpp"
#include "pypack/core_metadata.hpp"
#include "pypack/pep508.hpp"
#include "pypack/wheel_layout.hpp"
#include "pypack/wheel_record.hpp"

namespace km {
namespace {

[[noreturn]] void refuse(const ZipReader& wheel, std::string_view problem) {
  throw InputError(fmt::format("{} {}", wheel.path().string(), printable(problem)),
                   "`kernmill audit` lists all that is wrong with it");
}

Strings change_tags(const Strings& present, const Strings& changes, const char* example) {
  const auto is_relative = [](const std::string& text) {
    return starts_with_any(text, {"+", "-"});
  };
  Strings tags = std::all_of(changes.begin(), changes.end(), is_relative) ? present : Strings{};
  for (const std::string& change : changes) {
    const auto set =
        parse_tag_set(replace_all(change.substr(is_relative(change) ? 1 : 0), ",", "."));
    if (!set) {
      throw InputError(fmt::format("`{}` is not a tag", printable(change)),
                       fmt::format("write it like {}, with `.` between several", example));
    }
    if (!change.starts_with('-')) {
      append_new(tags, *set);
      continue;
    }
    for (const std::string& tag : *set) {
      if (std::erase(tags, tag) > 0 && !tags.empty()) continue;
      throw InputError(fmt::format("cannot take {} from the tags {}", tag, join(present, ".")),
                       "name one that the wheel has, and leave it at least one");
    }
  }
  return tags;
}

WheelName change_name(WheelName name, const TagChanges& changes) {
  name.python = change_tags(name.python, changes.python, "cp312 or py3");
  name.abi = change_tags(name.abi, changes.abi, "abi3, cp312 or none");
  name.platform = change_tags(name.platform, changes.platform, "manylinux_2_28_x86_64");
  const auto read_back = WheelName::parse(name.str());
  if (!read_back || read_back->tags() != name.tags() || !name.is_installable()) {
    throw InputError("no Python would install " + name.str(),
                     "choose tags like cp312-cp312, cp310-abi3 or py3-none; only the last goes "
                     "with the platform `any`");
  }
  if (!changes.local_version) return name;
  std::string_view label = *changes.local_version;
  if (label.starts_with('+')) label.remove_prefix(1);
  const auto local = label.empty() ? "" : normalise_local_version(label);
  if (!local) {
    throw InputError(fmt::format("`{}` is not a local version", printable(label)),
                     "use ASCII letters and digits, with dots between them, like cu128torch2.11");
  }
  name.version.local = *local;
  return name;
}

const ZipMember& require(const ZipReader& wheel, const std::string& path) {
  const ZipMember* member = wheel.find(path);
  if (member == nullptr) refuse(wheel, "has no " + path);
  return *member;
}

// A label in the file name alone is common, and is carried inside. Any other difference is a fault.
void require_same_release(const ZipReader& wheel, const WheelName& name, const FolderName& says,
                          const std::string& place) {
  const auto version = PyVersion::parse(says.version);
  if (canonical_name(says.name) == canonical_name(name.name) && version &&
      version->without_local() == name.version.without_local()) {
    return;
  }
  refuse(wheel, fmt::format("holds `{} {}`, by its {}", says.name, says.version, place));
}

// The project's name keeps its spelling, and so does a version that stays.
std::string new_stem(const FolderName& present, const PyVersion& version) {
  return present.name + "-" +
         (PyVersion::parse(present.version) == version ? present.version : version.str());
}

void plan_folders(const ZipReader& wheel, Retagging& plan) {
  Strings folders = top_folders(wheel.members(), ".dist-info");
  if (folders.size() != 1) refuse(wheel, "has " + count_of(folders.size(), ".dist-info folder"));
  plan.dist_info = folders[0];
  append(folders, top_folders(wheel.members(), ".data"));
  for (const std::string& folder : folders) {
    // setuptools also puts the build number into the name of this one.
    const std::string numbered = "-" + plan.from.build + ".data";
    const bool has_number = folder.ends_with(numbered) && std::ranges::count(folder, '-') > 1;
    const FolderName says =
        parse_folder_name(has_number ? replace_all(folder, numbered, ".data") : folder);
    require_same_release(wheel, plan.from, says, "folder " + folder);
    const std::string moved = new_stem(says, plan.to.version) + folder.substr(folder.rfind('.'));
    if (moved != folder) plan.new_folders[folder] = moved;
  }
}

void plan_metadata(const ZipReader& wheel, Retagging& plan) {
  const ZipMember& member = require(wheel, plan.dist_info + "/METADATA");
  const std::string text = wheel.read_small(member, kMaxMetadataSize);
  const CoreMetadata metadata = CoreMetadata::parse(text);
  require_same_release(wheel, plan.from, {metadata.get("Name"), metadata.get("Version")},
                       "METADATA");
  if (PyVersion::parse(metadata.get("Version")) == plan.to.version) return;
  plan.new_texts[member.name] = replace_header(text, "Version", {plan.to.version.str()});
}

void plan_wheel_file(const ZipReader& wheel, Retagging& plan) {
  const ZipMember& member = require(wheel, plan.dist_info + "/WHEEL");
  const std::string text = wheel.read_small(member, kMaxMetadataSize);
  const CoreMetadata info = CoreMetadata::parse(text);
  Strings tags = info.get_all("Tag");
  std::sort(tags.begin(), tags.end());
  if (tags == plan.to.tags() && info.get("Build") == plan.to.build) return;
  const Strings build = plan.to.build.empty() ? Strings{} : Strings{plan.to.build};
  plan.new_texts[member.name] =
      replace_header(replace_header(text, "Tag", plan.to.tags()), "Build", build);
}

std::string new_path(const Retagging& plan, const std::string& path) {
  const size_t slash = path.find('/');
  const auto moved = plan.new_folders.find(path.substr(0, slash));
  if (slash == std::string::npos || moved == plan.new_folders.end()) return path;
  return moved->second + path.substr(slash);
}

// Other rows are carried over, not computed, so that a file that was tampered with still shows.
void plan_record(const ZipReader& wheel, Retagging& plan) {
  const ZipMember& member = require(wheel, plan.dist_info + "/RECORD");
  if (member.size > kMaxRecordSize) refuse(wheel, "has a RECORD of " + format_size(member.size));
  std::string text;
  RecordParser parser([&](RecordRow row) {
    if (is_record_signature(row.path, plan.dist_info)) return;
    if (const auto changed = plan.new_texts.find(row.path); changed != plan.new_texts.end()) {
      row.hash = record_hash(sha256(changed->second));
      row.size = std::to_string(changed->second.size());
    }
    row.path = new_path(plan, row.path);
    text += row.str();
  });
  try {
    wheel.read(member, [&](std::string_view piece) { parser.feed(piece); });
    parser.finish();
  } catch (const InputError&) {
    throw;
  } catch (const Error& error) {
    refuse(wheel, fmt::format("has a RECORD whose {}", error.what()));
  }
  plan.new_texts[member.name] = std::move(text);
}

Claims claims_on(WheelName name, const std::string& platform) {
  name.platform = {platform};
  return wheel_claims(name, {});
}

bool implies(const Claims& known, const Claims& wanted) {
  return known.os == "linux" && wanted.os == "linux" && !known.cpu.empty() &&
         known.cpu == wanted.cpu && (!wanted.glibc || (known.glibc && known.glibc <= wanted.glibc));
}

Strings further_platforms(const WheelName& from, const WheelName& to) {
  Strings further = to.platform;
  std::erase_if(further, [&](const std::string& wanted) {
    return std::ranges::any_of(from.platform, [&](const std::string& known) {
      return known == wanted || implies(claims_on(from, known), claims_on(to, wanted));
    });
  });
  return further;
}

bool promises_more_pythons(const WheelName& from, const WheelName& to) {
  const PythonClaim known = *wheel_claims(from, {}).python;
  const PythonClaim wanted = *wheel_claims(to, {}).python;
  if (known.abi == PythonClaim::Abi::none) return false;
  if (known.abi == PythonClaim::Abi::exact) return from.python != to.python || from.abi != to.abi;
  const bool free_threaded = to.abi != from.abi && to.abi[0].ends_with('t');
  return wanted.abi == PythonClaim::Abi::none || wanted.version < known.version || free_threaded;
}

}  // namespace

Retagging plan_retagging(const ZipReader& wheel, const TagChanges& changes) {
  const std::string file_name = wheel.path().filename().string();
  const auto name = WheelName::parse(file_name);
  if (!name) {
    throw InputError(printable(file_name) + " is not the name of a wheel",
                     "rename it to NAME-VERSION-PYTHON-ABI-PLATFORM.whl");
  }
  Retagging plan{*name, change_name(*name, changes)};
  plan.file_name = new_stem({name->name, split(file_name, "-")[1]}, plan.to.version) +
                   plan.to.str().substr(plan.to.stem().size());
  plan_folders(wheel, plan);
  plan_metadata(wheel, plan);
  plan_wheel_file(wheel, plan);
  if (plan.changes_contents()) plan_record(wheel, plan);
  return plan;
}

void write_retagged(const ZipReader& wheel, const Retagging& plan, ZipWriter& zip) {
  for (ZipMember member : wheel.members()) {
    // It would be false now.
    if (plan.changes_contents() && is_record_signature(member.name, plan.dist_info)) continue;
    const std::string name = new_path(plan, member.name);
    if (const auto text = plan.new_texts.find(member.name); text != plan.new_texts.end()) {
      pack_entries(zip, {{.name = name, .text = text->second}}, {.modified = member.modified});
      continue;
    }
    // Archives from Windows have none, and ours say that they do.
    if (member.mode == 0) member.mode = member.is_folder() ? 0040755 : 0100644;
    zip.copy(wheel, member, name);
  }
}

bool promises_more(const WheelName& from, const WheelName& to) {
  return promises_more_pythons(from, to) || !further_platforms(from, to).empty();
}

Findings check_new_tags(const fs::path& wheel, const WheelName& from, const WheelName& to,
                        const fs::path& scratch) {
  Artifact artifact = open_wheel(wheel, scratch);
  for (const Finding& finding : artifact.findings) {
    if (finding.code != "damaged-file") continue;
    throw InputError(fmt::format("{}: {} {}", wheel.string(), finding.file, finding.message),
                     "download or build it again, or retag it as it is with --no-check");
  }
  Findings findings;
  const auto judge = [&](const std::string& platform, bool about_python) {
    artifact.claims = claims_on(to, platform);
    for (const Finding& finding : check_tags(artifact)) {
      if ((finding.code == "python-abi") == about_python) findings.push_back(finding);
    }
  };
  for (const std::string& platform : further_platforms(from, to)) judge(platform, false);
  if (promises_more_pythons(from, to)) judge(to.platform[0], true);
  return findings;
}

}  // namespace km

// What PyPI refuses at upload, though installers would take it.
#include <set>

#include "audit/wheel_checks.hpp"
#include "base/utf8.hpp"
#include "formats/version.hpp"
#include "pypack/pep508.hpp"
#include "pypack/spdx.hpp"
#include "pypack/wheel_layout.hpp"

namespace km {
namespace {

constexpr uint64_t kMaxFileSize = 100 << 20;

constexpr WheelRule kLocalVersion{"pypi-version", "has a local version, which PyPI refuses",
                                  "publish it elsewhere, or drop the label with "
                                  "`kernmill retag --local-version \"\"`"};
constexpr WheelRule kPlatform{"pypi-platform", "has a platform tag that PyPI refuses",
                              "give it a manylinux tag with `kernmill retag --platform-tag`"};
constexpr WheelRule kVariant{"pypi-platform", "has a variant label, which PyPI refuses",
                             "upload the wheel without a label there"};
constexpr WheelRule kOverPypiLimit{
    "pypi-size", "is over PyPI's default limit of 100 MiB",
    "build for fewer archs, or ask PyPI to raise the project's limit"};
constexpr WheelRule kSpelling{
    "pypi-metadata", "spells its name in a way that PyPI refuses",
    "use the same lower-case name, with `_`, for the file and the folder"};
constexpr WheelRule kRatio{"pypi-archive",
                           "unpacks to more than 50 times its size, which PyPI refuses",
                           "leave out the padding, or store part of it uncompressed"};
constexpr WheelRule kOddZip{"pypi-archive", "is written in a way that PyPI refuses",
                            "pack it again, with `wheel unpack` and `wheel pack`"};

// What follows "1_2_" in `text`, or empty.
std::string_view after_version(std::string_view text) {
  for (int i = 0; i < 2; ++i) {
    const size_t end = text.find('_');
    if (end == text.npos || !parse_number(text.substr(0, end))) return {};
    text.remove_prefix(end + 1);
  }
  return text;
}

bool is_pypi_platform(std::string_view tag) {
  const std::string_view system = tag.substr(0, tag.find('_'));
  const std::string_view rest = tag.substr(std::min(system.size() + 1, tag.size()));
  const auto is_linux_cpu = [](std::string_view cpu) {
    return is_one_of(
        cpu, {"x86_64", "i686", "aarch64", "armv7l", "ppc64", "ppc64le", "s390x", "riscv64"});
  };
  if (is_one_of(system, {"manylinux", "musllinux"})) return is_linux_cpu(after_version(rest));
  if (is_one_of(system, {"manylinux1", "manylinux2010"})) return rest == "x86_64" || rest == "i686";
  if (system == "manylinux2014") return is_linux_cpu(rest);
  if (is_one_of(system, {"macosx", "ios"})) return !after_version(rest).empty();
  return is_one_of(system, {"android", "pyemscripten"}) ||
         is_one_of(tag, {"any", "win32", "win_amd64", "win_arm64", "win_ia64", "linux_armv6l",
                         "linux_armv7l"});
}

void check_name(const WheelFile& wheel, std::string_view file_name, WheelFaults& faults) {
  const WheelName& name = *wheel.name;
  if (!name.version.local.empty()) faults.add(kLocalVersion, "", name.version.str());
  if (!name.label.empty()) faults.add(kVariant, "", name.label);
  for (const std::string& tag : name.platform) {
    if (!is_pypi_platform(tag)) faults.add(kPlatform, "", tag);
  }
  if (name.name != escaped_name(name.name)) {
    faults.add(kSpelling, "",
               fmt::format("`{}` should be `{}`", name.name, escaped_name(name.name)));
  }
  // A folder of another name or version is an error already.
  const FolderName folder = parse_folder_name(wheel.dist_info);
  if (canonical_name(folder.name) == canonical_name(name.name) &&
      PyVersion::parse(folder.version) == name.version &&
      !file_name.starts_with(folder.name + "-" + folder.version + "-")) {
    faults.add(kSpelling, "", fmt::format("{} is not spelt as in {}", wheel.dist_info, file_name));
  }
}

void check_records(const ZipReader& zip, WheelFaults& faults) {
  for (const ZipMember& member : zip.members()) {
    const auto note = [&](bool present, std::string_view what) {
      if (present) faults.add(kOddZip, "", fmt::format("{} {}", member.name, what));
    };
    note((member.flags & zip::kDataDescriptor) != 0, "has a data descriptor");
    note(member.method != zip::kStored && member.method != zip::kDeflated,
         "is neither stored nor deflated");
    note(member.has_comment, "has a comment");
    note(member.headers_differ, "has two headers that disagree");
    note(member.repeats_zip64, "has two ZIP64 fields");
  }
  if (zip.stray_bytes() > 0) {
    faults.add(kOddZip, "", count_of(zip.stray_bytes(), "byte") + " outside any record");
  }
}

constexpr WheelRule kBadField{"pypi-metadata", "has fields that PyPI refuses",
                              "correct them in the project's metadata"};
constexpr WheelRule kNoLicence{"pypi-metadata", "names licence files that the wheel lacks",
                               "ship each under .dist-info/licenses/, at the path that is named"};

// What is wrong with a value, or empty.
using Problem = std::string_view;

Problem format_problem(std::string_view value) {
  const bool known = is_one_of(value, {"1.0", "1.1", "1.2", "2.1", "2.2", "2.3", "2.4", "2.5"});
  return known ? "" : "is not one that PyPI knows";
}

Problem summary_problem(std::string_view value) {
  if (has(value, "\n")) return "has several lines";
  return count_characters(value) > 512 ? "has over 512 characters" : "";
}

Problem content_type_problem(std::string_view value) {
  const Strings parts = split(lower(value), "; \t\n");
  if (parts.empty() || !is_one_of(parts[0], {"text/plain", "text/x-rst", "text/markdown"})) {
    return "is not text/plain, text/x-rst or text/markdown";
  }
  for (const std::string& quoted : parts) {
    const std::string part = replace_all(quoted, "\"", "");
    if (starts_with_any(part, {"charset=", "variant="}) &&
        !is_one_of(part, {"charset=utf-8", "variant=gfm", "variant=commonmark"})) {
      return "has a charset other than UTF-8, or a variant other than GFM and CommonMark";
    }
  }
  return {};
}

Problem url_problem(std::string_view value) {
  const bool valid = starts_with_any(lower(value), {"http://", "https://"}) &&
                     !has_any(value, {" ", "\n", ":///"}) && !value.ends_with("://");
  return valid ? "" : "is no http or https address";
}

std::string_view url_label(std::string_view value) {
  return trim(value.substr(0, value.find(',')));
}

Problem project_url_problem(std::string_view value) {
  if (!has(value, ",") || url_label(value).empty()) return "is not `label, address`";
  if (count_characters(url_label(value)) > 32) return "has a label of over 32 characters";
  return url_problem(trim(value.substr(value.find(',') + 1)));
}

// Names may hold anything, commas too, so only what can be an address is judged.
Problem mail_problem(std::string_view value) {
  bool found = false;
  for (const std::string& word : split(value, " \t\n,;<>()\"")) {
    const size_t at = word.rfind('@');
    if (at == std::string::npos) continue;
    const std::string domain = word.substr(at + 1);
    found |= at > 0 && has(domain, ".") && !has("." + domain + ".", "..");
  }
  return found ? "" : "has no valid mail address";
}

// The list itself grows every few weeks; its top level does not.
Problem classifier_problem(std::string_view value) {
  const std::string_view group = value.substr(0, value.find(" :: "));
  if (group == "Private") return "forbids an upload";
  const bool known = is_one_of(
      group, {"Development Status", "Environment", "Framework", "Intended Audience", "License",
              "Natural Language", "Operating System", "Programming Language", "Topic", "Typing"});
  const bool spaced = group != value && !has(replace_all(value, " :: ", ""), "::");
  return known && spaced ? "" : "is not a known classifier";
}

Problem dependency_problem(std::string_view value) {
  const auto requirement = Requirement::parse(value);
  return requirement && !requirement->url.empty() ? "is a direct reference" : "";
}

Problem dynamic_problem(std::string_view value) {
  return is_one_of(lower(value), {"name", "version", "metadata-version"}) ? "cannot be dynamic"
                                                                          : "";
}

// The grammar only: not all of SPDX's licences are known here.
Problem expression_problem(std::string_view value) {
  return LicenseExpression::parse(replace_all(value, "\n", " ")) ? "" : "is no SPDX expression";
}

Problem licence_path_problem(std::string_view value) {
  const bool plain = !has_any(value, {"..", "*", "\\"}) && !value.starts_with('/');
  return plain ? "" : "is not a plain relative path";
}

struct Field {
  std::string_view key;
  std::string_view since;
  bool repeats = false;
  Problem (*problem)(std::string_view) = nullptr;
};

constexpr Field kPypiFields[] = {
    // To repeat one of these three is an error already.
    {"metadata-version", "1.0", true, format_problem},
    {"name", "1.0", true},
    {"version", "1.0", true},
    {"summary", "1.0", false, summary_problem},
    {"description", "1.0"},
    {"keywords", "1.0"},
    {"home-page", "1.0", false, url_problem},
    {"author", "1.0"},
    {"author-email", "1.0", false, mail_problem},
    {"license", "1.0"},
    {"platform", "1.0", true},
    // It came with 2.4, but setuptools wrote it long before, and uploaders drop it then.
    {"license-file", "1.0", true},
    {"supported-platform", "1.1", true},
    {"download-url", "1.1", false, url_problem},
    {"classifier", "1.1", true, classifier_problem},
    {"requires", "1.1", true},
    {"provides", "1.1", true},
    {"obsoletes", "1.1", true},
    {"maintainer", "1.2"},
    {"maintainer-email", "1.2", false, mail_problem},
    {"requires-python", "1.2"},
    {"requires-external", "1.2", true},
    {"requires-dist", "1.2", true, dependency_problem},
    {"provides-dist", "1.2", true, dependency_problem},
    {"obsoletes-dist", "1.2", true, dependency_problem},
    {"project-url", "1.2", true, project_url_problem},
    {"description-content-type", "2.1", false, content_type_problem},
    {"provides-extra", "2.1", true},
    {"dynamic", "2.2", true, dynamic_problem},
    {"license-expression", "2.4", false, expression_problem},
    {"import-name", "2.5", true},
    {"import-namespace", "2.5", true},
};

// All that is wrong with the fields, each with the field.
Strings field_problems(const CoreMetadata& metadata) {
  const auto format = Version::parse(metadata.get("Metadata-Version"));
  Strings problems;
  std::set<std::string> seen;
  for (const auto& header : metadata.headers) {
    const auto note = [&](std::string_view problem) {
      if (problem.empty()) return;
      problems.push_back(
          fmt::format("{} {}: {}", header.key, problem, printable(header.value, 80)));
    };
    const std::string key = lower(header.key);
    const Field* field = std::find_if(std::begin(kPypiFields), std::end(kPypiFields),
                                      [&](const Field& known) { return known.key == key; });
    if (field == std::end(kPypiFields)) {
      note("is not a known field");
      continue;
    }
    if (format && format < Version::parse(field->since)) {
      note(fmt::format("needs Metadata-Version {}", field->since));
    }
    if (!field->repeats && !seen.insert(key).second) note("is there twice");
    if (key == "project-url" &&
        !seen.emplace(fmt::format("url {}", url_label(header.value))).second) {
      note("repeats a label");
    }
    // Uploaders leave out what old builders wrote for a field without a value.
    if (field->problem != nullptr && !is_one_of(header.value, {"", "UNKNOWN"})) {
      note(field->problem(header.value));
    }
  }
  if (metadata.has("License") && metadata.has("License-Expression")) {
    problems.emplace_back("License and License-Expression exclude each other");
  }
  return problems;
}

}  // namespace

void check_file_for_pypi(const WheelFile& wheel, std::string_view file_name, WheelFaults& faults) {
  const uint64_t size = wheel.zip.file_size();
  const uint64_t unpacked = wheel.zip.unpacked_size();
  if (wheel.name) check_name(wheel, file_name, faults);
  if (size > kMaxFileSize) faults.add(kOverPypiLimit, "", format_size(size));
  if (unpacked > kPypiRatioFrom && unpacked > kPypiMaxRatio * size) {
    faults.add(kRatio, "", fmt::format("{} from {}", format_size(unpacked), format_size(size)));
  }
  check_records(wheel.zip, faults);
}

void check_metadata_for_pypi(const WheelFile& wheel, const CoreMetadata& metadata,
                             WheelFaults& faults) {
  const std::string file = wheel.info_path("METADATA");
  for (const std::string& problem : field_problems(metadata)) faults.add(kBadField, file, problem);
  if (Version::parse(metadata.get("Metadata-Version")) < Version(2, 4)) return;
  for (const std::string& path : metadata.get_all("License-File")) {
    const std::string member = wheel.info_path("licenses/" + path);
    if (const Problem problem = licence_path_problem(path); !problem.empty()) {
      faults.add(kBadField, file, fmt::format("License-File {}: {}", problem, path));
    } else if (wheel.zip.find(member) == nullptr) {
      faults.add(kNoLicence, file, member);
    }
  }
}

}  // namespace km

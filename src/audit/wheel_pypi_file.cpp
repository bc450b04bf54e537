#include "audit/wheel_faults.hpp"
#include "pypack/pep508.hpp"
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

}  // namespace km

#include "audit/wheel_faults.hpp"
#include "base/utf8.hpp"
#include "objects/elf.hpp"
#include "pypack/wheel_layout.hpp"

namespace km {
namespace {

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

}  // namespace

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

}  // namespace km

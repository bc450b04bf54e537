#include "formats/cutlass.hpp"

namespace km {
namespace {

constexpr std::string_view kCutlassPrefix = "cutlass_";

}  // namespace

std::string cutlass_dependency(const Value& value) {
  const std::string text = lower(value.string());
  if (text.size() == 40 && is_hex(text)) return std::string(kCutlassPrefix) + text;
  const auto version = Version::parse(text.substr(text.starts_with('v') ? 1 : 0));
  if (!version || version->size() != 3) {
    value.fail("does not name one release of CUTLASS",
               R"(write a version like "4.2.1", a tag like "v4.2.1", or a commit's 40 digits)");
  }
  return std::string(kCutlassPrefix) + replace_all(version->str(), ".", "_");
}

std::string cutlass_revision(std::string_view dependency) {
  return replace_all(dependency.substr(kCutlassPrefix.size()), "_", ".");
}

}  // namespace km

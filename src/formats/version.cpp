#include "formats/version.hpp"

namespace km {

std::optional<Version> Version::parse(std::string_view text) {
  const Strings parts = split(text, ".");
  Version version;
  if (parts.empty() || parts.size() > version.parts_.size() || join(parts, ".") != text) {
    return std::nullopt;
  }
  version.size_ = parts.size();
  for (size_t i = 0; i < parts.size(); ++i) {
    const auto number = parse_number(parts[i]);
    if (!number || *number > 1'000'000) return std::nullopt;
    version.parts_[i] = static_cast<int>(*number);
  }
  return version;
}

std::string Version::str() const {
  std::string text = std::to_string(parts_[0]);
  for (size_t i = 1; i < size_; ++i) text += fmt::format(".{}", parts_[i]);
  return text;
}

std::optional<PythonVersion> PythonVersion::parse(std::string_view text) {
  const bool free_threaded = text.ends_with('t');
  const auto number = Version::parse(text.substr(0, text.size() - (free_threaded ? 1 : 0)));
  if (!number || number->major() != 3 || number->minor() < (free_threaded ? 13 : 8))
    return std::nullopt;
  return PythonVersion{number->series(), free_threaded};
}

std::string PythonVersion::module_suffix(const std::string& cpu) const {
  return fmt::format(".cpython-{}-{}-linux-gnu.so", compact(), cpu);
}

std::optional<Version> parse_cuda_version(std::string_view text) {
  if (!lower(text).starts_with("cu")) return Version::parse(text);
  const auto number = parse_number(text.substr(2));
  if (!number || text.size() != 5) return std::nullopt;
  return Version(static_cast<int>(*number / 10), static_cast<int>(*number % 10));
}

}  // namespace km

#pragma once

#include <array>
#include <compare>

#include "base/text.hpp"

namespace km {

// Up to four dot-separated integers. Trailing zeros are printed but do not affect comparison.
class Version {
 public:
  Version() = default;
  Version(int major, int minor) : parts_{major, minor}, size_(2) {}
  static std::optional<Version> parse(std::string_view text);

  int major() const { return parts_[0]; }
  int minor() const { return parts_[1]; }
  size_t size() const { return size_; }
  // Major and minor alone.
  Version series() const { return {major(), minor()}; }
  std::string str() const;
  // As in variant names: 2.13 is "213".
  std::string compact() const { return fmt::format("{}{}", major(), minor()); }

  bool operator==(const Version& other) const { return parts_ == other.parts_; }
  std::strong_ordering operator<=>(const Version& other) const { return parts_ <=> other.parts_; }

 private:
  std::array<int, 4> parts_{};
  size_t size_ = 1;
};

// A CPython series, such as 3.12, or its free-threaded build, such as 3.14t.
struct PythonVersion {
  Version number;
  bool free_threaded = false;

  // From 3.8 on, and free-threaded from 3.13 on. A patch release is dropped.
  static std::optional<PythonVersion> parse(std::string_view text);
  std::string str() const { return number.str() + (free_threaded ? "t" : ""); }
  std::string compact() const { return number.compact() + (free_threaded ? "t" : ""); }
  // Of an extension module that only this Python imports, on Linux.
  std::string module_suffix(const std::string& cpu) const;
  auto operator<=>(const PythonVersion&) const = default;
};

// Such a Python loads no module that is built for the limited API.
inline bool is_free_threaded(const std::optional<PythonVersion>& python) {
  return python && python->free_threaded;
}

// Also takes "cu128".
std::optional<Version> parse_cuda_version(std::string_view text);

// Inclusive bounds on a version's series.
struct Bounds {
  std::optional<Version> min;
  std::optional<Version> max;
};

// Any values that have a `str()`, as text.
template <class T>
Strings to_strings(const std::vector<T>& values) {
  Strings result;
  result.reserve(values.size());
  for (const T& value : values) result.push_back(value.str());
  return result;
}

}  // namespace km

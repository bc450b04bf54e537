// Versions of Python packages, and the specifiers that choose among them.
#pragma once

#include <compare>

#include "base/text.hpp"
#include "formats/version.hpp"

namespace km {

struct PyVersion {
  struct PreRelease {
    std::string kind;  // "a", "b" or "rc"
    uint64_t number = 0;
    bool operator==(const PreRelease&) const = default;
  };

  uint64_t epoch = 0;
  std::vector<uint64_t> release;
  std::optional<PreRelease> pre;
  std::optional<uint64_t> post;
  std::optional<uint64_t> dev;
  std::string local;  // normalised, without the `+`; empty if there is none

  // Takes every spelling that PEP 440 normalises.
  static std::optional<PyVersion> parse(std::string_view text);
  // The normal form.
  std::string str() const;
  PyVersion without_local() const;
  bool is_prerelease() const { return pre || dev; }

  // 1.0 equals 1.0.0; compare `str()` to tell them apart.
  std::weak_ordering operator<=>(const PyVersion& other) const;
  bool operator==(const PyVersion& other) const { return std::is_eq(*this <=> other); }
};

// "CU128-torch_2.11" gives "cu128.torch.2.11". Nothing if it is no valid label.
std::optional<std::string> normalise_local_version(std::string_view label);

struct Specifier {
  std::string op;    // ==, !=, <, <=, >, >=, ~= or ===
  std::string text;  // the version as written, with any `.*`

  static std::optional<Specifier> parse(std::string_view text);
  std::string str() const { return op + text; }
  bool contains(const PyVersion& version) const;
};

// ">=2.9,<3". An empty one contains every version. Pre-releases are judged like any other.
struct SpecifierSet {
  std::vector<Specifier> specifiers;

  static std::optional<SpecifierSet> parse(std::string_view text);
  std::string str() const;
  bool empty() const { return specifiers.empty(); }
  bool contains(const PyVersion& version) const;
  // A series such as 2.9 is admitted if any of its patches is.
  bool admits(const Version& version) const;
};

}  // namespace km

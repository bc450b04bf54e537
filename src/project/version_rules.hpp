// `[tool.kernmill.version]` as a value, and the versions that it gives for plain facts.
#pragma once

#include "project/distribution.hpp"
#include "pypack/pep440.hpp"

namespace km {

struct VersionRules {
  std::string from;               // "static", "git" or "branch"
  std::optional<PyVersion> base;  // with "git", the fallback
  std::string scheme;
  std::string local_scheme;
  Strings tag_prefixes;
  Strings release_branches;
  Value local;  // templates
  Value tag;
};

// Throws InputError.
VersionRules read_version_rules(const Distribution& distribution);

// The file that `base` is read from, if any.
std::string version_source(const Distribution& distribution);

// Where a checkout stands against its latest tag.
struct TagDistance {
  PyVersion tag;
  uint64_t commits = 0;
  bool dirty = false;
};

// The first 8 digits, padded with zeros.
std::string short_commit(const std::string& commit);

// As setuptools_scm numbers it.
PyVersion version_from_tag(const VersionRules& rules, const TagDistance& distance,
                           const std::string& commit, const std::string& date);
PyVersion version_from_branch(const VersionRules& rules, const std::string& branch,
                              const std::string& commit, const std::string& date);

// Replaces each `{name}` in a setting. Throws for a name that `values` lacks.
std::string fill_template(const Value& setting, const std::map<std::string, std::string>& values);

}  // namespace km

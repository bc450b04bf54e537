// The variants and wheels that lie in a folder, from any builder, and what each needs to run.
#pragma once

#include "base/files.hpp"
#include "compat/claims.hpp"

namespace km {

struct Built {
  std::string name;  // a variant's, or a wheel's path below the folder that was searched
  fs::path path;
  std::string module;  // of a Hub kernel
  // With the archs of its metadata. One that serves every backend names none.
  Claims claims;
  Strings requirements;  // but for Torch

  bool wheel() const { return claims.is_wheel(); }
  // The Torch to install for it; absent if it runs without.
  std::optional<SpecifierSet> torch() const;
  // Of a wheel that serves only one.
  std::optional<PythonVersion> python() const;
  // Among variants that fit, the stock client takes the highest.
  Preference rank() const { return wheel() ? Preference() : preference(claims); }
};

// What a variant of this name needs, built or not. The name must be one that the loader parses.
Built variant_named(const std::string& name, const Strings& python_depends);

// `path` is a variant, a wheel, or a folder of either. Throws InputError for a damaged one.
std::vector<Built> find_built(const fs::path& path);

// "==2.12.*" for a series, and "==2.12.1" for a patch.
Specifier exactly(const Version& version);

}  // namespace km

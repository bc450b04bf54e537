// The variants and wheels that lie in a folder, from any builder, and what each needs to run.
#pragma once

#include "base/files.hpp"
#include "compat/claims.hpp"
#include "formats/arch.hpp"
#include "formats/version.hpp"
#include "pypack/pep440.hpp"

namespace km {

// What is empty is no constraint.
struct Built {
  std::string name;  // a variant's, or a wheel's path below the folder that was searched
  fs::path path;
  bool wheel = false;
  std::string module;  // of a Hub kernel

  std::string cpu;
  std::string os;
  std::string backend;
  std::string compute;          // "cu130", "rocm71", "cpu"
  std::optional<Version> cuda;  // a wheel may name the major alone
  Archs archs;

  std::optional<SpecifierSet> torch;    // absent if it runs without
  std::string abi;                      // "cxx11" or "cxx98"
  Strings requirements;                 // all others
  Strings tags;                         // of a wheel
  std::optional<PythonVersion> python;  // of a wheel that serves only one
  SpecifierSet python_range;            // a wheel's Requires-Python, or the least of a variant
  bool needs_gil = false;

  // As the stock client ranks those that fit: higher is better.
  Preference rank{};
};

// What a variant of this name needs, built or not. The name must be one that the loader parses.
Built variant_named(const std::string& name, const Strings& python_depends);

// `path` is a variant, a wheel, or a folder of either. Throws InputError for a damaged one.
std::vector<Built> find_built(const fs::path& path);

// "==2.12.*" for a series, and "==2.12.1" for a patch.
Specifier exactly(const Version& version);

}  // namespace km

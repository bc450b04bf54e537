// A table of `[tool.kernmill.targets]`: one file to compile for a wheel.
#pragma once

#include "formats/document.hpp"

namespace km {

class SourceTree;

enum class TargetKind { torch, python, tvm_ffi, library, executable };

// As the manifest spells it.
std::string kind_name(TargetKind kind);

// With `[tool.kernmill.defaults]` applied, and `{name}` filled in.
struct TargetSpec {
  std::string name;
  TargetKind kind = TargetKind::torch;
  // Exactly one of these two is set.
  std::string module;  // "pkg._C"
  std::string output;  // may hold "{arch}"
  std::optional<Version> abi3;
  std::optional<Version> stable_abi;

  Strings patterns;
  Strings sources;      // what they match, once `find_sources` has run
  std::string missing;  // or why that is not enough

  bool cuda = false;
  Strings backends;  // empty unless declared
  std::optional<Version> min_cuda;
  std::optional<Archs> archs;

  std::optional<int> standard;
  Strings include;
  Strings defines;
  Strings c_flags;
  Strings cxx_flags;
  Strings nvcc_flags;
  // "name==version" of a Python package, and include folders in it.
  std::vector<std::pair<std::string, Strings>> headers;

  Strings link_flags;
  Strings libraries;
  Strings links;  // other targets, which come earlier
  Strings allow_undefined;
  Strings rpath;
  Value origin;  // for messages

  // Whether its sources can see all of Python's API, which ties it to one version.
  bool full_python() const {
    return !abi3 && (!module.empty() || (kind == TargetKind::torch && !stable_abi));
  }
  // Without those that add start-up code to a library, which would change how the whole process
  // computes with floats.
  Strings harmless_link_flags() const;
  // For GNU ld, so that it uses its own definitions whatever else is loaded. Empty if `link_flags`
  // decide that. `all` are the project's targets.
  std::string binding_flag(const std::vector<TargetSpec>& all) const;
  // In the wheel. `python` matters only to a module with the full API.
  std::string path(const std::string& cpu, const PythonVersion& python) const;
};

// `settings` is `[tool.kernmill]`. Touches no file. Throws InputError.
std::vector<TargetSpec> parse_targets(const Value& settings);
// Sets `sources` and `missing`.
void find_sources(TargetSpec& target, SourceTree& tree);
// Throws InputError if `missing` is set.
void require_sources(const TargetSpec& target);

}  // namespace km

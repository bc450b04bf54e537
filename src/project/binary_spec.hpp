// One library or program, as either manifest describes it.
//
// A build.toml gives one: the kernel's library, whose sources are the binding and the `[kernel.*]`
// tables. A pyproject.toml gives one for each target, or one for each outcome of its `when` tables.
// The two also differ in what they get unasked, since one follows kernel-builder and the other
// Torch's CUDAExtension. That is settled here, in `defaults`, so that whoever compiles or links a
// binary need not know which manifest it came from.
#pragma once

#include <map>
#include <span>

#include "project/condition.hpp"

namespace km {

struct Project;

enum class BinaryKind { torch, python, tvm_ffi, library, executable };

// Files that are compiled alike.
struct SourceGroup {
  std::string label;
  std::string backend;  // empty if every backend compiles it
  Strings files;
  Strings patterns;     // that gave a target's group its files
  std::string missing;  // why they are not enough, if so
  Strings include;
  Strings depends;
  Strings c_flags;
  Strings cxx_flags;
  Strings nvcc_flags;
  std::optional<Archs> archs;
  std::optional<Version> min_cuda;
  std::string macro;  // that the whole target sees if the group is built
  Value origin;       // for messages
};

inline bool has_cuda_files(const SourceGroup& group) {
  return std::ranges::any_of(group.files, [](const auto& path) { return path.ends_with(".cu"); });
}

struct LinkSpec {
  Strings flags;
  Strings libraries;
  Strings targets;  // which come earlier
  Strings allow_undefined;
  Strings rpath;
};

// What a binary gets unasked. The project's own flags come after these.
struct Defaults {
  std::map<std::string, Strings> defines;  // by backend; see `BinarySpec::defines_for`
  Strings device_defines;
  Strings include;  // folders of the project
  bool registration_header = false;
  std::string dialect = "c++";  // as -std spells it
  Strings host_flags;
  Strings nvcc_flags;
  bool device_assertions = false;  // so nvcc gets no NDEBUG
  // Makes it use its own definitions, whatever else is loaded. For GNU ld; may be empty.
  std::string binding_flag;
  bool links_toolkit = false;  // to the CUDA runtime, and to whichever library it calls
};

struct BinarySpec {
  std::string name;
  BinaryKind kind = BinaryKind::torch;
  // Where it goes. A module with no `output` lies where its name says.
  bool in_variant = false;
  bool is_static = false;  // into the targets that link to it; `kind` says what it may include
  std::string module;      // "pkg._C"
  std::string output;      // in the wheel; may hold "{arch}" and "{ext}"

  std::optional<Version> abi3;
  std::optional<Version> stable_abi;  // of a target; a kernel's is `Project::stable_abi`
  bool cuda = false;
  Strings backends;  // empty unless declared
  // Which of the specs with its name this is.
  std::vector<Condition> when;
  std::vector<Condition> unless;

  std::vector<SourceGroup> groups{SourceGroup()};
  std::optional<int> standard;
  Strings defines;
  // "name==version" of a Python package, and include folders in it.
  std::vector<std::pair<std::string, Strings>> headers;
  LinkSpec link;
  Strings response_files;  // whose words its flags now hold, from the root
  Defaults defaults;

  // A kernel's binding, or a target's own sources. Its settings reach a target's groups too.
  const SourceGroup& main() const { return groups.front(); }
  SourceGroup& main() { return groups.front(); }
  // A kernel's `[kernel.*]` tables, or a target's `groups`.
  std::span<const SourceGroup> tables() const { return std::span(groups).subspan(1); }

  // False for a build that none of its `when` tables gives an `output`.
  bool has_place() const { return is_static || !module.empty() || !output.empty(); }
  // By its `backends` and its conditions.
  bool is_for(const Variant& build) const;
  // Whether its sources can see all of Python's API, which ties it to one version.
  bool full_python() const {
    return !abi3 && (!module.empty() || (kind == BinaryKind::torch && !stable_abi));
  }
  // As `-D` flags, with its own. `id` is the extension's.
  Strings defines_for(const std::string& backend, const std::string& id = {}) const;
  // Of a target, in a wheel for Linux; empty if it is static. `python` matters only to a module
  // with the full API.
  std::string path(const std::string& cpu, const PythonVersion& python) const;
};

// Each completes what has been read from its manifest.
void fill_kernel_defaults(Project& project);
void fill_target_defaults(std::vector<BinarySpec>& targets);

}  // namespace km

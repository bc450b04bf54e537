// Both manifests of a project as one value.
#pragma once

#include <map>

#include "base/error.hpp"
#include "formats/variant.hpp"
#include "project/exclusion.hpp"
#include "project/generators.hpp"
#include "project/settings.hpp"
#include "project/targets.hpp"

namespace km {

struct KernelDependency {
  std::string repo_id;
  std::optional<int64_t> version;
  std::string revision;
};

struct Dependencies {
  Strings python;
  std::vector<KernelDependency> kernels;
};

// The axes of a matrix, from flags or from `[tool.kernmill.matrix]`. An empty one is not set.
struct Axes {
  std::vector<Version> torch;
  std::vector<Version> cuda;
  Strings backends;
  Strings cpus;
  Archs archs;
  std::vector<PythonVersion> python;
  Strings cxx_abis;
};

struct Project {
  fs::path root;
  Value pyproject;  // absent if there is no such file
  bool hub = true;  // it has a build.toml; otherwise its targets give the backends and framework
  int edition = 5;
  std::string name;
  int64_t version = 1;
  std::string license;
  Strings backends;
  std::string upstream;
  std::string source;
  std::string repo_id;
  std::map<std::string, Dependencies> dependencies;  // by backend; "" for all
  Bounds cuda;
  Bounds torch;

  Framework framework = Framework::torch;   // never torch_stable, which is decided by backend
  std::string extension_dir = "torch-ext";  // holds the Python package
  std::map<std::string, std::string>
      unsupported;  // by backend: why it is neither built nor exported
  Strings notes;    // for every cell
  std::map<std::string, Version> stable_abi;
  bool zipped = false;  // a variant holds its Python package in an archive
  Strings pyext{"py", "pyi"};
  std::map<std::string, Strings> noarch_archs;  // by backend
  BinarySpec kernel;                            // has no files without a build.toml

  std::vector<BinarySpec> targets;
  Generators generators;
  bool strict = false;
  WheelSettings wheel;

  Axes matrix;
  std::vector<Exclusion> exclude;
  std::optional<Version> tvm_ffi;
  Value lock_setting;        // `matrix.from-lock`, if it is set
  Value matrix_origin;       // for messages
  fs::path toolchain_table;  // the project's additions, if any

  std::map<std::string, Strings> platforms;  // by backend; one that is missing has no limit
  std::map<Version, Version> ptxas;          // a toolkit, and the one that compiles its device code
  Value ptxas_origin;                        // for messages
  bool load_check = true;

  // The name as Python spells it.
  std::string module() const { return replace_all(name, "-", "_"); }
  // Relative to the root.
  std::string python_dir() const;
  Dependencies dependencies_of(const std::string& backend) const;
  // The kernel, and then the targets.
  std::vector<const BinarySpec*> binaries() const;
  std::vector<const SourceGroup*> kernels_of(const std::string& backend) const;
  bool has_target(BinaryKind kind) const;
  // `platform` is like "aarch64-linux", as a variant's name ends.
  bool allows(const std::string& backend, const std::string& platform) const;
  // Whether its wheels require Torch or TVM-FFI.
  bool needs_framework() const { return hub || framework != Framework::noarch; }
};

// Reads and checks the project in `dir`. Throws InputError.
Project load_project(const fs::path& dir);

// Every source file and include folder that the manifests name, relative to the root.
Strings project_inputs(const Project& project);

// By the file's ending.
bool is_source(const fs::path& path);
bool is_header(const fs::path& path);

// Both give a major and a minor version, or throw InputError.
PythonVersion python_version(const Value& value);
Version stable_abi_version(const Value& value);

// A folder holds a Python project, but not one that kernmill can build in the way asked for.
class NoProject : public InputError {
 public:
  using InputError::InputError;
};

}  // namespace km

// The compilers and SDKs of one cell, wherever they come from.
#pragma once

#include "base/process.hpp"
#include "formats/variant.hpp"

namespace km {

constexpr const char* kStableAbiShim = "torch-stable-abi-shim";

// What a cell, or one of its binaries, needs.
struct Needs {
  std::string cpu;
  std::optional<Version> cuda;
  std::optional<Version> torch;
  std::optional<Version> tvm_ffi;
  Strings depends;                      // CUTLASS versions and the shim, as build.toml names them
  std::optional<PythonVersion> python;  // of the headers
  // "name==version" of a Python package, and include folders in it.
  std::vector<std::pair<std::string, Strings>> headers;
  std::optional<Version> ptxas;  // a newer toolkit, whose ptxas, nvlink and cicc serve `cuda`
  bool cxx98 = false;            // libstdc++'s older ABI
  bool operator==(const Needs&) const = default;
};

// An installed folder. `seal` identifies the content of a pinned one, and is empty otherwise.
struct Tree {
  std::string name;
  std::string dir;
  std::string seal;
};

// A program's path is relative to its tree, or absolute if there is no tree.
struct Compiler {
  Tree tree;
  std::string id;  // by content
  std::string cxx;
  std::string cc;
  // Only for a pinned compiler, whose C++ runtime is newer than users' machines have.
  fs::path libstdcxx;
  fs::path libgcc;
};

struct Toolkit {
  Tree tree;
  std::string id;
  std::string nvcc;
  std::string include;
  Strings flags;  // for nvcc
  fs::path cudart;
  std::string static_cudart;  // empty if there is none for the cell's CPU
};

// A library that is present when the kernel is loaded.
struct SdkLibrary {
  std::string soname;
  bool cuda = false;
  bool python = false;  // only a module with Python's full API links to it
};

struct Sdk {
  Tree tree;
  std::string title;  // "Torch 2.13.0"
  Strings includes;
  std::vector<SdkLibrary> libraries;
};

struct Toolchain {
  Environment env;  // all that the tools get to see
  Compiler gcc;
  std::optional<Toolkit> cuda;
  Sdk framework;  // empty for a binary that uses none
  std::optional<Sdk> python;
  std::vector<Sdk> depends;  // in the order of `Needs::depends`
  std::vector<Sdk> headers;  // of other Python packages

  bool pinned() const { return !gcc.tree.seal.empty(); }
  // Every folder above.
  std::vector<Tree> trees() const;
};

// The layouts of the frameworks' packages.
Sdk torch_sdk(const Tree& tree, const Version& version);
Sdk tvm_ffi_sdk(const Tree& tree, const Version& version);

// The locale, date and folders that would otherwise reach a tool's output, fixed.
Environment base_environment(const std::string& path);

}  // namespace km

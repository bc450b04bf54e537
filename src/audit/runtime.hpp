// The libraries that are there when a kernel is loaded: one Torch, TVM-FFI and CUDA's.
#pragma once

#include <map>

#include "audit/symbols.hpp"
#include "base/files.hpp"

namespace km {

// A library's exports and needs, from the file itself or from the lists that stand for it.
class ExportedNames {
 public:
  // Kept for the life of the process. Thread-safe.
  static const ExportedNames& of(const fs::path& library_or_list);

  bool has(std::string_view name) const;
  // At most `most` of them.
  Strings starting_with(std::string_view prefix, size_t most) const;
  const Strings& needed() const { return needed_; }

 private:
  // The offset of the first line that is not less than `name`.
  size_t lower_bound(std::string_view name) const;
  std::string_view line_at(size_t offset) const;

  std::optional<MappedFile> list_;
  std::string own_;
  std::string_view text_;  // sorted lines
  Strings needed_;
};

struct Runtime {
  std::optional<Version> torch;
  std::optional<Version> torch_cuda;  // of that build; nothing for a CPU-only one
  std::optional<Version> tvm_ffi;
  std::optional<Version> cuda;
  std::map<std::string, fs::path> libraries;  // by stem

  // Each takes the package's folder, as installed or as a toolchain.
  void add_torch(const fs::path& dir, const Version& version);
  void add_tvm_ffi(const fs::path& dir, const Version& version);
  // A folder of the toolkit's libraries, or of their stubs.
  void add_cuda(const fs::path& libraries, const Version& version);

  // Null if it is not one of these.
  const ExportedNames* find(std::string_view file_name) const;
  StringAbi torch_string_abi() const;
  // "Torch 2.12.0+cu130", "CUDA 13.0".
  std::string torch_title() const;
  Strings titles() const;

 private:
  void add_folder(const fs::path& dir, const std::function<bool(std::string_view)>& wanted);
};

// In the folders that the dynamic loader always searches. Empty if there is none.
fs::path find_system_library(const std::string& name);

// Whether the C library and its companions export it; with `cxx`, or libstdc++. A linker that did
// not see those leaves such imports without a version, and they still resolve.
bool system_exports(std::string_view symbol, bool cxx);

}  // namespace km

// All that the checks need to know of one library or program, so that its bytes can be let go.
#pragma once

#include "formats/version.hpp"
#include "objects/device_code.hpp"
#include "objects/elf.hpp"

namespace km {

struct Import {
  std::string name;
  std::string library;  // if the file says where it comes from: always on Windows
  std::string version;
  bool weak = false;
};

struct Binary {
  std::string path;  // within the artifact
  uint64_t size = 0;
  std::string os;  // "linux", "windows" or "darwin"
  std::string cpu;
  // Without symbols. On Windows only `program` and `needed`; on macOS also `search_path`.
  ElfLibrary elf;
  std::optional<Version> min_macos;
  std::vector<Import> imports;
  std::vector<size_t> export_hashes;  // sorted
  Strings modules;                    // that it has a PyInit_ function for
  Strings op_namespaces;              // of its TORCH_LIBRARY blocks, unless it is stripped
  DeviceCode device;

  std::string name() const { return fs::path(path).filename(); }
  bool exports(std::string_view symbol) const;
};

// By its ending, on any system.
bool is_named_as_library(const fs::path& path);
// Whether a file that starts so, by 64 bytes, is one for `scan_binary`. Cubins and objects are not.
bool is_binary(std::string_view start, std::string_view path);

// `let_go` is called whenever many of the bytes have been read. Throws an Error for damage.
Binary scan_binary(
    std::string_view bytes, const std::string& path, const std::function<void()>& let_go = [] {});
// In little memory, however large the file.
Binary scan_binary_file(const fs::path& file, const std::string& path);

}  // namespace km

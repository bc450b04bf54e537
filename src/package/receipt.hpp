// NAME.built.json, which an export's install step leaves beside what it has built.
#pragma once

#include <map>

#include "formats/document.hpp"

namespace km {

struct ReceiptBinary {
  std::string target;  // empty for the library of a build.toml
  fs::path file;
  std::string path;  // within its folder, and so within the variant or the wheel
  std::string sha256;
};

struct Receipt {
  fs::path file;
  std::string project;
  std::string sources;  // as `source_digest` gives it
  std::string os;
  std::string cpu;
  std::optional<Version> macos;
  std::string backend;
  std::optional<Version> compute;  // of CUDA, ROCm or DPC++
  std::optional<Version> torch;
  std::optional<Version> tvm_ffi;
  std::optional<PythonVersion> python;
  std::string compiler;
  Archs archs;  // only for CUDA
  std::map<std::string, std::string> skipped;
  std::vector<ReceiptBinary> binaries;

  // Like "win_amd64". Empty for Linux, where the tag is the user's choice.
  std::string wheel_platform() const;
};

// Those in `dir` and two levels below it. Throws InputError, also if there is none, or if a binary
// is not the one that was built.
std::vector<Receipt> read_receipts(const fs::path& dir);

}  // namespace km

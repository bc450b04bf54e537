// What a caller asks for. The C API and the commands both fill it through `set`.
#pragma once

#include "base/files.hpp"
#include "compat/claims.hpp"

namespace km::loader {

// A fact about the target system: given, given as "none", or left to be found out.
template <class T>
struct Stated {
  bool given = false;
  std::optional<T> value;

  std::optional<T> or_else(const std::optional<T>& found) const { return given ? value : found; }
};

struct Request {
  std::string source;
  std::optional<uint64_t> version;
  std::string revision;
  fs::path lock;
  bool or_newest = false;  // the repository's highest version, if none of those three is given

  std::string backend;  // "cpu", "cuda", or as in a variant's name: "rocm71"
  std::optional<int> device;
  std::string variant;
  std::string library;
  bool python = false;  // chosen for the Python client, which can use more variants
  bool check_arch = true;
  bool require_digests = false;

  Stated<Version> torch;
  StringAbi torch_abi = StringAbi::unknown;
  Stated<Version> tvm_ffi;
  std::optional<Version> cuda;
  Stated<Arch> gpu;
  Stated<Version> driver;  // the newest CUDA that it serves
  std::optional<Version> glibc;
  std::string cpu;

  Strings trusted;  // repositories, or "true" for all
  bool offline = false;
  fs::path cache;
  std::string token;
  unsigned jobs = 8;
  fs::path tvm_ffi_library;
  bool quiet = false;

  Sink on_warning = [](std::string_view) {};
  // What a download is doing; from any of its threads.
  Sink on_progress = [](std::string_view) {};

  // Throws InputError for an unknown key or a bad value.
  void set(const std::string& key, const std::string& value);
  bool names_a_revision() const { return version || !revision.empty() || !lock.empty(); }
};

}  // namespace km::loader

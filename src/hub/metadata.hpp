// The parts of a variant's metadata.json that the loader and the audit hold to the same rules.
#pragma once

#include <functional>
#include <map>

#include "base/text.hpp"
#include "formats/document.hpp"

namespace km {

constexpr uint64_t kLargestHubMetadata = uint64_t{16} << 20;

std::string read_kernel_name(const Value& name);
std::string read_kernel_id(const Value& id);

struct Dependency {
  std::string repository;
  std::optional<uint64_t> version;
  std::string revision;
  bool operator==(const Dependency&) const = default;
};

// As metadata.json and kernels.lock write it.
Dependency read_dependency(const Value& table);

struct Digests {
  std::string algorithm;
  std::map<std::string, std::string> files;  // base64, by path
};
Digests read_digest_table(const Value& table);

// By its name. In the zip layout, such a file stays beside the archive.
bool is_native_library(std::string_view path);

// The digests in a variant's metadata.json.
// Python writes it beside the sources at any time, so it is never shipped, fetched or verified.
bool is_bytecode(std::string_view path);
// False for metadata.json, its signature and bytecode.
bool needs_digest(std::string_view path);

// "x is changed", "x is not listed" or "x is missing" for each file that differs from `expected`.
Strings digest_faults(std::map<std::string, std::string> expected, const Strings& files,
                      const std::function<std::string(const std::string&)>& digest_of);

}  // namespace km

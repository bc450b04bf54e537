// A variant's metadata.json, held to what the `kernels` loader demands.
#pragma once

#include <map>

#include "audit/finding.hpp"
#include "base/files.hpp"
#include "compat/claims.hpp"

namespace km {

// Whatever is missing or invalid is left empty.
struct HubMetadata {
  std::string name;
  std::string id;
  bool zipped = false;         // its Python package is in ID.zip
  std::optional<Archs> archs;  // of a CUDA variant
  std::string algorithm;
  std::optional<std::map<std::string, std::string>> digests;  // base64, by path
};

// Reports every fault, not only the first.
HubMetadata read_hub_metadata(const fs::path& file, const Claims& claims, Findings& findings);

}  // namespace km

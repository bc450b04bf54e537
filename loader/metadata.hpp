// What the loader needs of a variant's metadata.json, and the check of its digests.
#pragma once

#include <map>

#include "base/files.hpp"
#include "formats/arch.hpp"
#include "hub/metadata.hpp"

namespace km::loader {

struct KernelMetadata {
  std::string name;
  std::string id;
  std::optional<int64_t> version;
  std::string backend;
  Archs archs;  // of a CUDA variant
  std::optional<Digests> digests;
  std::vector<Dependency> dependencies;
};

// `name` is the file's, for messages. Both throw a Failure.
KernelMetadata parse_kernel_metadata(std::string_view text, const std::string& name);
KernelMetadata read_kernel_metadata(const fs::path& file);

// Without bytecode.
Strings kernel_files(const fs::path& dir);
// Throws a Failure that lists the faults, if there are any.
void refuse_faults(const fs::path& dir, const Strings& faults, const std::string& hint);
void verify_digests(const fs::path& dir, const Strings& files, const Digests& digests,
                    const std::string& hint);

}  // namespace km::loader

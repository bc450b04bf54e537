// A library, a folder, a Hub variant or a wheel, read once into what the checks need.
#pragma once

#include "audit/binary.hpp"
#include "audit/finding.hpp"
#include "audit/symbols.hpp"

namespace km {

class FileDigests;

struct Artifact {
  enum class Kind { library, folder, variant, wheel };

  Kind kind = Kind::library;
  fs::path path;
  uint64_t size = 0;  // of its files, unpacked
  Claims claims;
  std::vector<Binary> binaries;
  // What a lone library finds beside itself. Not audited.
  std::vector<Binary> neighbours;
  // Its Python code opens libraries itself, which those loaded later can then find by name.
  bool preloads = false;
  // And may make their symbols visible to all.
  bool preloads_globally = false;
  Findings findings;  // about its container

  const char* kind_name() const;
};

struct OpenOptions {
  fs::path scratch;                // for a wheel's large files, one at a time
  FileDigests* digests = nullptr;  // saves hashing unchanged files
};

// The variants in `path` or in its `build` or `result`; else the wheels in it or in its `dist`;
// else `path` itself.
std::vector<fs::path> find_artifacts(const fs::path& path);

// Throws InputError if it is no artifact, or cannot be read at all.
Artifact open_artifact(const fs::path& path, const OpenOptions& options = {});
// Files that belong together, by their path within the whole. They claim nothing.
Artifact open_files(const std::map<std::string, fs::path>& files);

}  // namespace km

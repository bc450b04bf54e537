// Takes in an artifact's files, wherever they come from. Thread-safe.
#pragma once

#include <mutex>

#include "audit/artifact.hpp"

namespace km {

class TooManySymbols : public InputError {
 public:
  using InputError::InputError;
};

class ArtifactBuilder {
 public:
  static constexpr size_t kStart = 64;
  static constexpr uint64_t kLargestSource = uint64_t{4} << 20;

  explicit ArtifactBuilder(Artifact& artifact) : artifact_(artifact) {}

  // Each turns damage into a finding.
  void add_binary(const std::string& path, const std::function<Binary()>& scan);
  // A file that is no binary, by its first `kStart` bytes, or all of a small Python source.
  void add_other(const std::string& path, std::string_view bytes);
  void add_file(const std::string& path, const fs::path& file);
  void add_damage(const std::string& path, const std::string& cause);
  // Puts all in order of path.
  void finish();

 private:
  Artifact& artifact_;
  std::mutex mutex_;
  uint64_t kept_ = 0;
};

// Inflates each member once, to hash it and to scan it. A large binary passes through a nameless
// file in `scratch`, or in the temporary folder; no member's name is ever used as a path.
Artifact open_wheel(const fs::path& path, const fs::path& scratch);

// Takes a variant's claims from its name and metadata.json, and checks its layout, its digests and
// its Python code. `files` are all of its files.
void read_variant(Artifact& variant, const Strings& files, FileDigests* digests);

}  // namespace km

// The files of a variant in the Hugging Face kernel layout.
#pragma once

#include "base/locks.hpp"
#include "package/build_record.hpp"
#include "project/identity.hpp"

namespace km {

struct PackagedFile {
  std::string digest;
  std::function<void(const fs::path&)> write;
};

PackagedFile packaged_text(const std::string& text);
PackagedFile packaged_copy(const fs::path& from, FileDigests& digests);

// By path.
using FileSet = std::map<std::string, PackagedFile>;

struct VariantSpec {
  const Project& project;
  const Identity& identity;
  Variant variant;
  Archs archs;
  Strings toolchains;  // for the provenance
  Lineage lineage;
  bool zipped = false;
};

// metadata.json. `digests` has those of the variant's other files, by path.
std::string variant_metadata(const VariantSpec& spec, const Value& digests);
// _ops.py. `suffix` ends the name of a TVM-FFI library.
std::string ops_module(const VariantSpec& spec, std::string_view suffix);
// Relative to the Python package.
Strings shipped_python_files(const Identity& identity, bool compiled);

// `files` holds the library, if there is one. Adds the Python package, _ops.py and metadata.json.
FileSet variant_files(const VariantSpec& spec, FileSet files, FileDigests& digests);

// A build folder. Variants are written aside first and then swapped in, so that each is always
// whole, and a failure before `commit` changes none of them.
class OutputFolder {
 public:
  explicit OutputFolder(fs::path dir) : dir_(std::move(dir)) {}

  // Returns the folder that has these files: the variant's own, if it already has exactly them.
  fs::path stage(const std::string& variant, const FileSet& files, FileDigests& digests);
  void discard(const std::string& variant) { std::erase(staged_, variant); }
  void commit();

 private:
  fs::path dir_;
  std::optional<ScratchDir> staging_;
  Strings staged_;
};

}  // namespace km

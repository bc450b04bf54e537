// The files of a variant in the Hugging Face kernel layout.
#pragma once

#include "project/identity.hpp"

namespace km {

struct PackagedFile {
  std::string digest;
  std::function<void(const fs::path&)> write;
};

// By path.
using FileSet = std::map<std::string, PackagedFile>;

struct VariantSpec {
  const Project& project;
  const Identity& identity;
  Variant variant;
  Archs archs;
  Strings toolchains;  // for the provenance
};

// `files` holds the library, if there is one. Adds the Python package, _ops.py and metadata.json.
FileSet variant_files(const VariantSpec& spec, FileSet files, FileDigests& digests);

}  // namespace km

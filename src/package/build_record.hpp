// `kernmill.json` in a wheel's .dist-info: what the wheel was built from. It travels with the
// wheel, so that whichever machine publishes it can tell a stale one and name its toolchains.
#pragma once

#include "base/zip_reader.hpp"
#include "formats/document.hpp"
#include "formats/lockfile.hpp"
#include "pypack/wheel_layout.hpp"

namespace km {

// What an artifact says of how it came about, in a wheel's kernmill.json and under
// `provenance.kernmill` of a variant's metadata.json. Other builders record none of it.
struct Lineage {
  std::string sources;         // as `Sources::digest` gives it
  std::string machine;         // as `Sources::machine_digest` gives it
  std::string nvcc_variables;  // their digest, if it is built for CUDA
  std::string description;     // the digest of a wheel's readme and licences
  Strings made;                // the files of the project that the hook wrote
  Strings lacks;               // what flags or the environment left out, like "the arch 9.0"
  std::string card;            // the SHA-256 of the CARD.md that was written beside a variant
  bool debug = false;

  // Sets the keys that are not empty.
  Value added_to(Value table) const;
  static Lineage read(const Value& table);
  static Lineage of_variant(const Value& metadata);
};

struct BuildRecord {
  std::string builder;  // kernmill's version
  std::string release;  // the version without the cell's label
  std::string variant;  // empty for a wheel that serves them all
  std::string commit;   // empty outside git
  bool dirty = false;
  Strings targets;
  Strings archs;
  Strings unstated;  // the cell's requirements that `own-requirements` keeps out of METADATA
  Lineage lineage;
  // By "name@seal", with its packages; a host's is only named.
  std::map<std::string, Value> toolchains;

  std::string json() const;
  // Nothing for another builder's wheel. Throws InputError.
  static std::optional<BuildRecord> of(const ZipReader& wheel);
};

Value pin_json(const Pin& pin);

}  // namespace km

// What an artifact says of how it came about, in a wheel's kernmill.json and under
// `provenance.kernmill` of a variant's metadata.json. Other builders record none of it.
#pragma once

#include "formats/document.hpp"

namespace km {

struct Lineage {
  std::string sources;      // as `Sources::digest` gives it
  std::string description;  // the same of a wheel's readme and licences
  Strings made;             // the files of the project that the hook wrote
  Strings lacks;            // what flags or the environment left out, like "the arch 9.0"
  std::string card;         // the SHA-256 of the CARD.md that was written beside a variant

  // Sets the keys that are not empty.
  Value added_to(Value table) const;
  static Lineage read(const Value& table);
  static Lineage of_variant(const Value& metadata);
};

}  // namespace km

#include "package/lineage.hpp"

namespace km {

Value Lineage::added_to(Value table) const {
  if (!sources.empty()) table.set("sources", sources);
  if (!description.empty()) table.set("description", description);
  if (!made.empty()) table.set("made", made);
  if (!lacks.empty()) table.set("lacks", lacks);
  if (!card.empty()) table.set("card", card);
  return table;
}

Lineage Lineage::read(const Value& table) {
  return {.sources = table.find("sources").string_or(""),
          .description = table.find("description").string_or(""),
          .made = table.find("made").strings(),
          .lacks = table.find("lacks").strings(),
          .card = table.find("card").string_or("")};
}

Lineage Lineage::of_variant(const Value& metadata) {
  return read(metadata.find("provenance").find("kernmill"));
}

}  // namespace km

#include "package/build_record.hpp"

#include "pypack/core_metadata.hpp"
#include "pypack/unstated.hpp"

namespace km {

Value Lineage::added_to(Value table) const {
  if (!sources.empty()) table.set("sources", sources);
  if (!machine.empty()) table.set("machine", machine);
  if (!nvcc_variables.empty()) table.set("nvcc_variables", nvcc_variables);
  if (!description.empty()) table.set("description", description);
  if (!made.empty()) table.set("made", made);
  if (!lacks.empty()) table.set("lacks", lacks);
  if (!card.empty()) table.set("card", card);
  if (debug) table.set("debug", true);
  return table;
}

Lineage Lineage::read(const Value& table) {
  return {.sources = table.find("sources").string_or(""),
          .machine = table.find("machine").string_or(""),
          .nvcc_variables = table.find("nvcc_variables").string_or(""),
          .description = table.find("description").string_or(""),
          .made = table.find("made").strings(),
          .lacks = table.find("lacks").strings(),
          .card = table.find("card").string_or(""),
          .debug = table.find("debug").boolean_or(false)};
}

Lineage Lineage::of_variant(const Value& metadata) {
  return read(metadata.find("provenance").find("kernmill"));
}

std::string BuildRecord::json() const {
  Value pins = Value::table();
  for (const auto& [name, pin] : toolchains) pins.set(name, pin);
  Value record = Value::table()
                     .set("format", 1)
                     .set("kernmill", builder)
                     .set("release", release)
                     .set("variant", variant)
                     .set("commit", commit)
                     .set("dirty", dirty)
                     .set("targets", targets)
                     .set("archs", archs)
                     .set("toolchains", pins);
  if (!unstated.empty()) record.set(kUnstatedKey, unstated);
  return to_json(lineage.added_to(record));
}

std::optional<BuildRecord> BuildRecord::of(const ZipReader& wheel) {
  const ZipMember* member = find_info(wheel.members(), kBuildRecord);
  if (member == nullptr) return std::nullopt;
  const Value document =
      parse_json(wheel.read_small(*member, kMaxMetadataSize),
                 fmt::format("{} in {}", kBuildRecord, display_path(wheel.path())));
  require_format_1(document);
  BuildRecord record{.builder = document.find("kernmill").string(),
                     .release = document.find("release").string(),
                     .variant = document.find("variant").string(),
                     .commit = document.find("commit").string(),
                     .dirty = document.find("dirty").boolean_or(false),
                     .targets = document.find("targets").strings(),
                     .archs = document.find("archs").strings(),
                     .unstated = document.find(kUnstatedKey).strings(),
                     .lineage = Lineage::read(document)};
  for (const Value& pin : document.find("toolchains").entries()) record.toolchains[pin.key()] = pin;
  return record;
}

Value pin_json(const Pin& pin) {
  Value packages = Value::list();
  for (const Package& package : pin.packages) {
    packages.push(Value::table()
                      .set("name", package.name)
                      .set("version", package.version)
                      .set("build", package.build)
                      .set("sha256", package.sha256));
  }
  return Value::table().set("source", pin.source).set("packages", packages);
}

}  // namespace km

#include "publish/provenance.hpp"

#include "base/error.hpp"
#include "pypack/pep508.hpp"

namespace km {

void Provenance::merge(
    std::string_view earlier,
    const std::function<bool(const std::string&, const std::string&)>& is_there) {
  try {
    const Value document = parse_json(earlier, json_name());
    require_format_1(document, "");
    for (const Value& file : document.find("files").items()) {
      const std::string name = file.find("name").string();
      if (is_there(name, file.find("sha256").string())) files_[name] = file;
    }
    for (const Value& pin : document.find("toolchains").entries()) toolchains_[pin.key()] = pin;
  } catch (const Error& error) {
    throw Error(fmt::format("cannot add to the published record: {}", error.what()),
                "upgrade kernmill, or delete that file to have it written anew");
  }
}

void Provenance::add(const DistFile& file, const Shipment& shipment) {
  Value& entry = files_[file.name];
  if (entry.find("sha256").string_or("") == file.sha256) return;
  const auto& record = file.record;
  Strings toolchains;
  const auto pins = record.value_or(BuildRecord()).toolchains;
  for (const auto& [name, pin] : pins) {
    toolchains.push_back(name);
    toolchains_[name] = pin;
  }
  const Value source =
      Value::table()
          .set("repository", text_or_null(shipment.source_repository))
          .set("commit", text_or_null(record ? record->commit : shipment.release.commit))
          .set("dirty", record ? Value(record->dirty) : Value());
  entry = Value::table()
              .set("name", file.name)
              .set("size", size_t{file.size})
              .set("sha256", file.sha256)
              .set("variant", text_or_null(file.variant))
              .set("source", source)
              .set("kernmill", record ? Value(record->builder) : Value())
              .set("toolchains", toolchains)
              .set("audit", file.audit);
}

std::string Provenance::json() const {
  Value files = Value::list();
  Strings used;
  for (const auto& [name, file] : files_) {
    files.push(file);
    append(used, file.find("toolchains").strings());
  }
  Value toolchains = Value::table();
  for (const auto& [name, pin] : toolchains_) {
    if (contains(used, name)) toolchains.set(name, pin);
  }
  const size_t dash = stem_.find('-');
  return to_json(Value::table()
                     .set("format", 1)
                     .set("name", canonical_name(stem_.substr(0, dash)))
                     .set("version", stem_.substr(dash + 1))
                     .set("files", files)
                     .set("toolchains", toolchains));
}

std::string Provenance::checksums() const {
  std::string text;
  for (const auto& [name, file] : files_) {
    text += fmt::format("{}  {}\n", file.find("sha256").string(), name);
  }
  return text;
}

std::map<std::string, std::string> Provenance::variants() const {
  std::map<std::string, std::string> variants;
  for (const auto& [name, file] : files_) variants[name] = file.find("variant").string_or("");
  return variants;
}

}  // namespace km

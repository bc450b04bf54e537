// A record is the key's fields, then one "result" field for each result, followed by its own.
#include "engine/record.hpp"

namespace km {
namespace {

// Room for one result per Torch version, and for going back and forth between branches.
constexpr size_t kResultsPerKey = 24;

void add_pairs(Fields& fields, const char* label, const std::map<std::string, std::string>& pairs) {
  for (const auto& [name, value] : pairs)
    fields.push_back({label, fmt::format("{} {}", value, name)});
}

// A blob's name becomes a path, and the record may come from another machine.
bool names_no_blob(const FieldView& field) {
  if (field.label != "blob" && (field.label != "names" || field.value.empty())) return false;
  return field.value.size() != 64 || !is_hex(field.value);
}

// A link's key has thousands of fields, and a lookup needs none.
Record read_record(std::string_view bytes, const std::string& digest, bool with_key) {
  const std::vector<FieldView> fields = view_fields(bytes);
  if (fields.empty() || std::ranges::any_of(fields, names_no_blob)) return {};
  const auto begins_entry = [](const FieldView& field) { return field.label == "result"; };
  auto next = std::ranges::find_if(fields, begins_entry);
  const char* key_end = next == fields.end() ? bytes.data() + bytes.size() : next->label.data();
  if (sha256({fields[0].label.data(), key_end}) != digest) return {};
  Record record;
  if (with_key) record.key = copy_fields({fields.begin(), next});
  while (next != fields.end()) {
    const auto first = next;
    next = std::find_if(first + 1, fields.end(), begins_entry);
    record.entries.push_back(copy_fields({first, next}));
  }
  return record;
}

}  // namespace

Strings RecordEntry::blobs() const {
  Strings all = result.outputs;
  if (!footprint.names.empty()) all.push_back(footprint.names);
  return all;
}

void Record::add(const Fields& entry) {
  std::erase(entries, entry);
  entries.insert(entries.begin(), entry);
  if (entries.size() > kResultsPerKey) entries.resize(kResultsPerKey);
}

std::string Record::encode() const {
  std::string body = encode_fields(key);
  for (const Fields& entry : entries) body += encode_fields(entry);
  return with_checksum(body);
}

Record decode_record(std::string_view bytes, const std::string& digest) {
  return read_record(bytes, digest, true);
}

std::vector<Fields> decode_entries(std::string_view bytes, const std::string& digest) {
  return read_record(bytes, digest, false).entries;
}

Fields encode_entry(const RecordEntry& entry) {
  const auto& [result, footprint] = entry;
  Fields fields{{"result", result.log}};
  if (result.declined) fields.push_back({"declined", ""});
  for (const std::string& blob : result.outputs) fields.push_back({"blob", blob});
  add_pairs(fields, "file", footprint.files);
  add_pairs(fields, "used", footprint.used_seals);
  add_pairs(fields, "unused", footprint.unused_seals);
  for (const std::string& dir : footprint.dirs) fields.push_back({"dir", dir});
  fields.push_back({"names", footprint.names});
  return fields;
}

RecordEntry decode_entry(Fields fields) {
  RecordEntry entry;
  for (auto& [spelled, value] : fields) {
    const std::string_view label = spelled;
    const auto add_pair = [&text = value](auto& pairs) {
      const size_t space = text.find(' ');
      std::string name = text.substr(space + 1);
      text.resize(std::min(space, text.size()));
      pairs.emplace_hint(pairs.end(), std::move(name), std::move(text));
    };
    if (label == "result") entry.result.log = value;
    if (label == "declined") entry.result.declined = true;
    if (label == "file") add_pair(entry.footprint.files);
    if (label == "used") add_pair(entry.footprint.used_seals);
    if (label == "unused") add_pair(entry.footprint.unused_seals);
    if (label == "dir") entry.footprint.dirs.push_back(value);
    if (label == "names") entry.footprint.names = value;
    if (label == "blob") entry.result.outputs.push_back(std::move(value));
  }
  return entry;
}

}  // namespace km

#include "engine/fields.hpp"

#include "base/hash.hpp"

namespace km {

std::string encode_fields(const Fields& fields) {
  constexpr size_t kUsualFrame = 6;
  size_t size = 0;
  for (const auto& [label, value] : fields) size += label.size() + value.size() + kUsualFrame;
  std::string text;
  text.reserve(size);
  for (const auto& [label, value] : fields) {
    (((text += label) += ' ') += std::to_string(value.size())) += '\n';
    (text += value) += '\n';
  }
  return text;
}

std::string with_checksum(const std::string& encoded) { return sha256(encoded) + "\n" + encoded; }

void write_fields(const fs::path& path, const Fields& fields) {
  write_file(path, with_checksum(encode_fields(fields)));
}

Fields read_fields(const fs::path& path) { return decode_fields(try_read_file(path).value_or("")); }

std::vector<FieldView> view_fields(std::string_view file) {
  std::string_view body = file.substr(file.find('\n') + 1);
  if (!file.starts_with(sha256(body))) return {};
  std::vector<FieldView> fields;
  while (!body.empty()) {
    const size_t space = body.find(' ');
    const size_t end = body.find('\n', space);
    if (end == std::string_view::npos) return {};
    const auto size = parse_number(body.substr(space + 1, end - space - 1));
    if (!size || *size >= body.size() - end - 1) return {};
    fields.push_back({body.substr(0, space), body.substr(end + 1, *size)});
    body.remove_prefix(end + *size + 2);
  }
  return fields;
}

Fields copy_fields(std::span<const FieldView> views) {
  Fields fields;
  fields.reserve(views.size());
  for (const auto& [label, value] : views)
    fields.push_back({std::string(label), std::string(value)});
  return fields;
}

Fields decode_fields(std::string_view file) { return copy_fields(view_fields(file)); }

}  // namespace km

#include "engine/fields.hpp"

#include "base/hash.hpp"

namespace km {

std::string encode_fields(const Fields& fields) {
  std::string text;
  for (const auto& [label, value] : fields) {
    text.append(label).append(" ").append(std::to_string(value.size())).append("\n");
    text.append(value).append("\n");
  }
  return text;
}

std::string with_checksum(const std::string& encoded) { return sha256(encoded) + "\n" + encoded; }

void write_fields(const fs::path& path, const Fields& fields) {
  write_file(path, with_checksum(encode_fields(fields)));
}

Fields read_fields(const fs::path& path) { return decode_fields(try_read_file(path).value_or("")); }

Fields decode_fields(std::string_view file) {
  std::string_view body = file.substr(file.find('\n') + 1);
  if (!file.starts_with(sha256(body))) return {};
  Fields fields;
  while (!body.empty()) {
    const size_t space = body.find(' ');
    const size_t end = body.find('\n', space);
    if (end == std::string_view::npos) return {};
    const auto size = parse_number(body.substr(space + 1, end - space - 1));
    if (!size || *size >= body.size() - end - 1) return {};
    fields.push_back(
        {std::string(body.substr(0, space)), std::string(body.substr(end + 1, *size))});
    body.remove_prefix(end + *size + 2);
  }
  return fields;
}

}  // namespace km

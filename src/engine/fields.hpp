// Labelled values: the one form in which keys are hashed, stored and explained.
#pragma once

#include <span>

#include "base/files.hpp"

namespace km {

struct Field {
  std::string label;  // no spaces
  std::string value;
  bool operator==(const Field&) const = default;
};
using Fields = std::vector<Field>;

// Each field is "<label> <size>\n<value>\n".
std::string encode_fields(const Fields& fields);

// A file is the digest of its encoded fields and then those.
std::string with_checksum(const std::string& encoded);
// Where a field lies in a file's bytes.
struct FieldView {
  std::string_view label;
  std::string_view value;
};
Fields copy_fields(std::span<const FieldView> views);
// Both are empty if the file's bytes are damaged.
std::vector<FieldView> view_fields(std::string_view file);
Fields decode_fields(std::string_view file);
void write_fields(const fs::path& path, const Fields& fields);
// Empty if the file is missing or damaged.
Fields read_fields(const fs::path& path);

}  // namespace km

#include "audit/wheel_faults.hpp"
#include "pypack/pep508.hpp"

namespace km {
namespace {

constexpr WheelRule kNotOnce{"wheel-metadata", "does not have each required field once",
                             "give it one Metadata-Version, one Name and one Version"};

struct FieldRule {
  const char* key;
  bool (*is_valid)(std::string_view);
  WheelRule rule;
};

template <class T>
bool parses(std::string_view text) {
  return T::parse(text).has_value();
}

// Installers must refuse a major version that they do not know.
bool is_readable_format(std::string_view text) {
  return starts_with_any(text, {"1.", "2."}) && parse_number(text.substr(2));
}

// A long one may have been folded.
bool is_requirement(std::string_view text) {
  return parses<Requirement>(replace_all(text, "\n", " "));
}

constexpr FieldRule kFields[] = {
    {"Metadata-Version",
     is_readable_format,
     {"wheel-metadata", "has a format that installers do not know", "write 2.4"}},
    {"Name",
     is_valid_name,
     {"wheel-metadata", "has no valid project name",
      "use ASCII letters and digits, with `-`, `_` or `.` between them"}},
    {"Version",
     parses<PyVersion>,
     {"wheel-metadata", "has no valid version", "write it like 1.2.0, 1.2rc1 or 1.2.dev3+cu128"}},
    {"Requires-Dist",
     is_requirement,
     {"wheel-metadata", "has requirements that installers cannot read",
      "write each like `torch>=2.9,<3; sys_platform == \"linux\"`; only == and != take `.*` or "
      "a `+label`"}},
    {"Requires-Python",
     parses<SpecifierSet>,
     {"wheel-metadata", "has no valid range of Python versions", "write it like >=3.10"}},
    {"Provides-Extra",
     is_valid_name,
     {"wheel-metadata", "has an extra without a valid name",
      "use ASCII letters and digits, with `-` between them"}},
};

}  // namespace

void check_metadata(const CoreMetadata& metadata, const std::string& file, WheelFaults& faults) {
  for (const char* key : {"Metadata-Version", "Name", "Version"}) {
    const size_t count = metadata.get_all(key).size();
    if (count == 1) continue;
    faults.add(kNotOnce, file, fmt::format("{} is there {}", key, count_of(count, "time")));
  }
  for (const FieldRule& field : kFields) {
    for (const std::string& value : metadata.get_all(field.key)) {
      if (!field.is_valid(value)) faults.add(field.rule, file, field.key + (": " + value));
    }
  }
}

}  // namespace km

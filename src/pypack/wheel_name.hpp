// The file name of a wheel: name-version[-build]-python-abi-platform[-label].whl
#pragma once

#include "pypack/pep440.hpp"

namespace km {

struct WheelName {
  std::string name;  // parsed, it is as the file spells it
  PyVersion version;
  std::string build;  // empty, or starts with a digit
  Strings python;     // "cp312"
  Strings abi;        // "abi3"
  Strings platform;   // "manylinux_2_28_x86_64"
  std::string label;  // of a PEP 825 variant, or empty

  // Of a file name without folders.
  static std::optional<WheelName> parse(std::string_view file_name);
  // The file name, normalised, with each set of tags sorted.
  std::string str() const;
  // "name-version", to which ".dist-info", ".data" and ".tar.gz" are added.
  std::string stem() const;
  std::string dist_info() const { return stem() + ".dist-info"; }
  // Every combination, as "python-abi-platform", sorted.
  Strings tags() const;
  // False if no Python would accept any of them, such as py3-abi3 or cp311-cp312.
  bool is_installable() const;
};

// "cp311.cp312" gives both, in lower case. Nothing if it is no valid part of a file name.
std::optional<Strings> parse_tag_set(std::string_view text);

}  // namespace km

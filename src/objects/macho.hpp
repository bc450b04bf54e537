// What a 64-bit macOS library or program needs and offers.
#pragma once

#include "formats/version.hpp"

namespace km {

struct MachImport {
  std::string name;  // without the leading underscore, and so as on Linux
  bool weak = false;
};

struct MachO {
  std::string cpu;  // "x86_64", "aarch64", "universal2" for both, or empty for any other
  bool program = false;
  std::optional<Version> min_os;
  Strings needed;  // install names, like "@rpath/libc10.dylib"; without the weak ones
  Strings search_path;
  std::vector<MachImport> imports;
  Strings exports;
};

// Whether a file that starts so, by 16 bytes, is one for `parse_macho`. Objects are not.
bool is_macho(std::string_view start);

// Of a file for several CPUs, the arm64 part is read. Throws an Error that names `name` for damage.
MachO parse_macho(std::string_view bytes, const std::string& name);

}  // namespace km

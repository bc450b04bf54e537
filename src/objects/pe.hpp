// What a 64-bit Windows library or program imports and exports.
#pragma once

#include "base/text.hpp"

namespace km {

struct PeImport {
  std::string dll;  // in lower case, as Windows ignores case
  Strings names;    // "#12" for an ordinal
  bool delayed = false;
};

struct PeSection {
  std::string name;       // cut to eight bytes
  std::string_view data;  // a view of the bytes given
};

struct PeFile {
  std::string cpu;  // "x86_64", "aarch64", or empty for any other
  bool program = false;
  std::vector<PeImport> imports;
  Strings exports;
  std::vector<PeSection> sections;
};

// Of a 32-bit file, only the sections are read. Throws an Error that names `name` if the bytes are
// anything else, or damaged.
PeFile parse_pe(std::string_view bytes, const std::string& name);

// The qualified name in one of MSVC's symbols, such as "c10::Error::Error"; or empty.
std::string msvc_name(std::string_view symbol);

}  // namespace km

// METADATA, PKG-INFO and WHEEL: headers as in a mail, then perhaps a blank line and a body.
#pragma once

#include "base/text.hpp"

namespace km {

// Real descriptions stay under 1 MiB, and real lists of requirements under a few thousand.
constexpr uint64_t kMaxMetadataSize = 16 << 20;
constexpr size_t kMaxMetadataHeaders = 50'000;

struct CoreMetadata {
  struct Header {
    std::string key;
    std::string value;  // its lines are joined by "\n", without their indent
  };

  std::vector<Header> headers;
  std::string body;
  // The number of a line that is no header, and so began the body too early; else 0.
  size_t stray_line = 0;

  // Never fails. As in Python, the first line that is no header ends the headers.
  static CoreMetadata parse(std::string_view text);
  // Every further line of a value is indented, so that no value can start a header or the body.
  std::string str() const;

  // Keys match in any case. `get` gives the first value, or an empty one.
  bool has(std::string_view key) const;
  std::string get(std::string_view key) const;
  Strings get_all(std::string_view key) const;
  CoreMetadata& add(std::string key, std::string value);
};

// `text` with `values` where the first `key` stood, or after the last header, and no other `key`.
// Every other byte is kept.
std::string replace_header(std::string_view text, std::string_view key, const Strings& values);

}  // namespace km

// RECORD: a wheel's files with their digests and sizes, as CSV.
#pragma once

#include <functional>

#include "base/text.hpp"

namespace km {

// Room for the most members that a wheel may have.
constexpr uint64_t kMaxRecordSize = 48 << 20;

struct RecordRow {
  std::string path;
  std::string hash;  // "sha256=...", or empty in RECORD's own row
  std::string size;  // likewise

  // With its line ending.
  std::string str() const;
};

// "sha256=" and the digest in URL-safe base64 without padding.
std::string record_hash(std::string_view sha256_hex);

// Takes RECORD piece by piece, since it can be tens of megabytes.
class RecordParser {
 public:
  explicit RecordParser(std::function<void(const RecordRow&)> on_row)
      : on_row_(std::move(on_row)) {}
  // Both throw an Error that names the line, for a row that has not three fields.
  void feed(std::string_view piece);
  void finish();

 private:
  void end_row();
  [[noreturn]] void fail(std::string_view problem) const;

  enum class State { start, plain, quoted, after_quote };
  std::function<void(const RecordRow&)> on_row_;
  State state_ = State::start;
  Strings fields_{""};
  size_t line_ = 1;
};

}  // namespace km

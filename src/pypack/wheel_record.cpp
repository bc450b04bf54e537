#include "pypack/wheel_record.hpp"

#include "base/error.hpp"
#include "base/hash.hpp"

namespace km {
namespace {

// The longest name that a ZIP file can hold.
constexpr size_t kMaxFieldSize = 0xFFFF;

std::string csv_field(const std::string& text) {
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  return '"' + replace_all(text, "\"", "\"\"") + '"';
}

}  // namespace

std::string RecordRow::str() const {
  return fmt::format("{},{},{}\n", csv_field(path), csv_field(hash), csv_field(size));
}

std::string record_hash(std::string_view sha256_hex) {
  std::string digest = hex_to_base64(sha256_hex);
  std::replace(digest.begin(), digest.end(), '+', '-');
  std::replace(digest.begin(), digest.end(), '/', '_');
  return "sha256=" + digest.substr(0, digest.find('='));
}

void RecordParser::feed(std::string_view piece) {
  for (const char c : piece) {
    if (c == '"' && state_ != State::plain) {
      if (state_ == State::after_quote) fields_.back() += c;
      state_ = state_ == State::quoted ? State::after_quote : State::quoted;
    } else if (state_ == State::quoted) {
      fields_.back() += c;
    } else if (c == ',') {
      if (fields_.size() == 3) fail("has more than three fields");
      fields_.emplace_back();
      state_ = State::start;
    } else if (c == '\n' || c == '\r') {
      end_row();
    } else {
      fields_.back() += c;
      state_ = State::plain;
    }
    if (fields_.back().size() > kMaxFieldSize) fail("is too long");
    if (c == '\n') ++line_;
  }
}

void RecordParser::finish() {
  if (state_ == State::quoted) fail("has a quote that is not closed");
  end_row();
}

void RecordParser::end_row() {
  if (fields_.size() == 1 && state_ == State::start) return;
  if (fields_.size() < 3) fail("has fewer than three fields");
  on_row_({std::move(fields_[0]), std::move(fields_[1]), std::move(fields_[2])});
  fields_.assign(1, "");
  state_ = State::start;
}

void RecordParser::fail(std::string_view problem) const {
  throw Error(fmt::format("line {} {}", line_, problem));
}

}  // namespace km

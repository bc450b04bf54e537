#include "pypack/core_metadata.hpp"

namespace km {
namespace {

// With its ending, which for Python's parser may be a lone CR.
std::string_view first_line(std::string_view text) {
  const size_t end = text.find_first_of("\r\n");
  if (end == text.npos) return text;
  return text.substr(0, end + (text.substr(end, 2) == "\r\n" ? 2 : 1));
}

// Removes one header, with its further lines, from `text`. Empty if none is next.
std::string_view take_header(std::string_view& text) {
  const auto is_key_char = [](char c) { return c > ' ' && c < 0x7F && c != ':'; };
  const auto colon = std::find_if_not(text.begin(), text.end(), is_key_char);
  if (colon == text.begin() || colon == text.end() || *colon != ':') return {};
  size_t size = first_line(text).size();
  while (starts_with_any(text.substr(size), {" ", "\t"})) {
    size += first_line(text.substr(size)).size();
  }
  const std::string_view header = text.substr(0, size);
  text.remove_prefix(size);
  return header;
}

std::string_view key_of(std::string_view header) { return header.substr(0, header.find(':')); }

bool same_key(std::string_view a, std::string_view b) {
  return a.size() == b.size() && lower(a) == lower(b);
}

std::string join_lines(std::string_view text, std::string_view separator) {
  std::string joined;
  for (text = trim(text); !text.empty();) {
    const std::string_view line = first_line(text);
    text.remove_prefix(line.size());
    joined.append(trim(line)).append(text.empty() ? "" : separator);
  }
  return joined;
}

std::string format_header(std::string_view key, std::string_view value, const std::string& ending) {
  return fmt::format("{}: {}{}", key, join_lines(value, ending + "        "), ending);
}

}  // namespace

CoreMetadata CoreMetadata::parse(std::string_view text) {
  CoreMetadata metadata;
  std::string_view rest = text;
  while (metadata.headers.size() < kMaxMetadataHeaders) {
    const std::string_view header = take_header(rest);
    if (header.empty()) break;
    const std::string_view key = key_of(header);
    metadata.add(std::string(key), join_lines(header.substr(key.size() + 1), "\n"));
  }
  if (starts_with_any(rest, {"\r", "\n"})) {
    rest.remove_prefix(first_line(rest).size());
  } else if (!rest.empty()) {
    metadata.stray_line = 1 + std::count(text.begin(), text.end() - rest.size(), '\n');
  }
  metadata.body = rest;
  return metadata;
}

std::string CoreMetadata::str() const {
  std::string text;
  for (const Header& header : headers) text += format_header(header.key, header.value, "\n");
  return body.empty() ? text : text + "\n" + body;
}

bool CoreMetadata::has(std::string_view key) const { return !get_all(key).empty(); }

std::string CoreMetadata::get(std::string_view key) const {
  const Strings values = get_all(key);
  return values.empty() ? "" : values[0];
}

Strings CoreMetadata::get_all(std::string_view key) const {
  Strings values;
  for (const Header& header : headers) {
    if (same_key(header.key, key)) values.push_back(header.value);
  }
  return values;
}

CoreMetadata& CoreMetadata::add(std::string key, std::string value) {
  headers.push_back({std::move(key), std::move(value)});
  return *this;
}

std::string replace_header(std::string_view text, std::string_view key, const Strings& values) {
  const std::string ending = first_line(text).ends_with("\r\n") ? "\r\n" : "\n";
  std::string pending;
  for (const std::string& value : values) pending += format_header(key, value, ending);
  std::string result;
  for (std::string_view header; !(header = take_header(text)).empty();) {
    if (same_key(key_of(header), key)) {
      result += pending;
      pending.clear();
    } else {
      result += header;
    }
  }
  const bool line_is_open = !result.empty() && !result.ends_with('\n') && !result.ends_with('\r');
  if (!pending.empty() && line_is_open) result += ending;
  return result.append(pending).append(text);
}

}  // namespace km

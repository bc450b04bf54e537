#include "base/utf8.hpp"

#include <iconv.h>
#include <openssl/asn1.h>

namespace km {
namespace {

bool continues(char c) { return (c & 0xC0) == 0x80; }

// The bytes of the first character, or 0 if it is not UTF-8.
size_t character_size(std::string_view text) {
  constexpr unsigned long kLastCode = 0x10FFFF;
  unsigned long code = 0;
  const int size = UTF8_getc(reinterpret_cast<const unsigned char*>(text.data()),
                             static_cast<int>(std::min<size_t>(text.size(), 4)), &code);
  return size > 0 && code <= kLastCode ? size : 0;
}

}  // namespace

bool is_ascii(std::string_view text) {
  return std::none_of(text.begin(), text.end(), [](char c) { return (c & 0x80) != 0; });
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const size_t size = character_size(text);
    if (size == 0) return false;
    text.remove_prefix(size);
  }
  return true;
}

bool is_control(char c) { return static_cast<unsigned char>(c) < 0x20 || c == 0x7F; }

size_t count_characters(std::string_view utf8) {
  return utf8.size() - std::count_if(utf8.begin(), utf8.end(), continues);
}

std::string printable(std::string_view text, size_t limit) {
  std::string result;
  while (!text.empty() && result.size() < limit) {
    const size_t size = character_size(text);
    if (size == 0 || is_control(text[0])) {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
      text.remove_prefix(1);
    } else {
      result += text.substr(0, size);
      text.remove_prefix(size);
    }
  }
  return text.empty() ? result : result + "...";
}

std::string decode_text(std::string_view bytes) {
  if (bytes.starts_with("\xEF\xBB\xBF")) return std::string(bytes.substr(3));
  std::string input(bytes);
  if (!starts_with_any(bytes, {"\xFF\xFE", "\xFE\xFF"})) return input;
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) return input;
  std::string output(input.size() * 2, '\0');
  char* from = input.data();
  char* to = output.data();
  size_t from_left = input.size();
  size_t to_left = output.size();
  iconv(converter, &from, &from_left, &to, &to_left);
  iconv_close(converter);
  // Damaged UTF-16 is passed on whole, for the parser to refuse.
  if (from_left != 0) return input;
  output.resize(output.size() - to_left);
  return output;
}

std::string_view cut_utf8(std::string_view text, size_t limit) {
  while (limit > 0 && limit < text.size() && continues(text[limit])) --limit;
  return text.substr(0, limit);
}

}  // namespace km

// Text from files that anyone may have written.
#pragma once

#include "base/text.hpp"

namespace km {

bool is_ascii(std::string_view text);
bool is_utf8(std::string_view text);
bool is_control(char c);
size_t count_characters(std::string_view utf8);
// Safe for a terminal: control characters and broken UTF-8 become `\x1b`, and a long text is cut.
std::string printable(std::string_view text, size_t limit = 300);

// At most `limit` bytes, ending between two characters.
std::string_view cut_utf8(std::string_view text, size_t limit);

// Text as editors save it, as UTF-8: drops a byte order mark and converts UTF-16.
// For a file, call `read_text`.
std::string decode_text(std::string_view bytes);

}  // namespace km

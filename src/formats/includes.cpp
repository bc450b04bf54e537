#include "formats/includes.hpp"

namespace km {
namespace {

// Past blanks, line continuations and block comments.
std::string_view skip_space(std::string_view text) {
  while (true) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t\r"), text.size()));
    if (starts_with_any(text, {"\\\n", "\\\r\n"})) {
      text.remove_prefix(text.find('\n') + 1);
    } else if (text.starts_with("/*") && has(text, "*/")) {
      text.remove_prefix(text.find("*/") + 2);
    } else {
      return text;
    }
  }
}

// False if `text` does not begin with a header's name.
bool take_name(std::string_view text, Includes& found) {
  if (!starts_with_any(text, {"\"", "<"})) return false;
  const size_t end = text.find_first_of(text[0] == '<' ? ">\n" : "\"\n", 1);
  if (end != std::string_view::npos && end > 1 && text[end] != '\n') {
    (text[0] == '<' ? found.angled : found.quoted).emplace_back(text.substr(1, end - 1));
  }
  return true;
}

template <class Visit>
void after_each(std::string_view text, std::string_view word, const Visit& visit) {
  for (size_t at = 0; (at = text.find(word, at)) != std::string_view::npos;) {
    const std::string_view before = text.substr(0, at);
    at += word.size();
    const size_t next = starts_with_any(text.substr(at), {"_next", "_NEXT"}) ? 5 : 0;
    visit(before, skip_space(text.substr(at + next)));
  }
}

}  // namespace

Includes scan_includes(std::string_view text) {
  Includes found;
  // Libraries wrap the test in macros such as _CCCL_HAS_INCLUDE.
  for (const std::string_view word : {"has_include", "HAS_INCLUDE"}) {
    after_each(text, word, [&](std::string_view, std::string_view rest) {
      if (rest.starts_with('(')) take_name(skip_space(rest.substr(1)), found);
    });
  }
  after_each(text, "include", [&](std::string_view before, std::string_view rest) {
    const std::string_view lead = before.substr(0, before.find_last_not_of(" \t\r\n\\") + 1);
    if ((lead.ends_with('#') || lead.ends_with("*/")) && !take_name(rest, found)) {
      found.computed = true;
    }
  });
  return found;
}

}  // namespace km

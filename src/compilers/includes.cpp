#include "compilers/includes.hpp"

namespace km {
namespace {

// Past blanks and block comments.
std::string_view skip_space(std::string_view text) {
  while (true) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t\r"), text.size()));
    if (!text.starts_with("/*") || !has(text, "*/")) return text;
    text.remove_prefix(text.find("*/") + 2);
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

Includes scan_includes(std::string_view source) {
  // A line may be continued in the middle of a word.
  const std::string text = replace_all(replace_all(source, "\\\r\n", ""), "\\\n", "");
  Includes found;
  // Libraries wrap the test in macros such as _CCCL_HAS_INCLUDE.
  for (const std::string_view word : {"has_include", "HAS_INCLUDE"}) {
    after_each(text, word, [&](std::string_view, std::string_view rest) {
      if (rest.starts_with('(')) take_name(skip_space(rest.substr(1)), found);
    });
  }
  for (const std::string_view word : {"include", "import", "embed"}) {
    after_each(text, word, [&](std::string_view before, std::string_view rest) {
      const std::string_view lead = before.substr(0, before.find_last_not_of(" \t\r\n\\") + 1);
      const bool directive = lead.ends_with('#') || lead.ends_with("%:") || lead.ends_with("*/");
      // Comments quote Python's `import` too often to take it for a macro's.
      if (directive && !take_name(rest, found) && word == "include") found.computed = true;
    });
  }
  after_each(text, ".incbin", [&](std::string_view, std::string_view rest) {
    // In a C string its quotes are escaped, and in a raw one they are not.
    const size_t start = rest.starts_with("\\\"") ? 2 : rest.starts_with('"') ? 1 : 0;
    const std::string_view name = rest.substr(start, rest.find_first_of("\\\"\n", start) - start);
    if (start == 0 || name.empty() || name[0] == ' ') {
      found.computed_data = true;
    } else {
      found.angled.emplace_back(name);
    }
  });
  return found;
}

Strings quoted_names(std::string_view text) {
  Strings names;
  for (size_t at = 0; (at = text.find('"', at)) != std::string_view::npos;) {
    const size_t end = text.find_first_of("\\\"\n", ++at);
    if (end != std::string_view::npos && end > at && text[end] != '\n')
      names.emplace_back(text.substr(at, end - at));
  }
  return names;
}

}  // namespace km

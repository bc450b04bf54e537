#include "cut/cxx_angles.hpp"

namespace km {
namespace {

// With `literals`, a `<` before a number opens a list as well; without, it compares.
std::optional<uint32_t> match_angles(const Tokens& tokens, uint32_t at, bool literals) {
  int depth = 1;
  for (++at; depth > 0; at = tokens.after(at)) {
    const Word word = tokens[at];
    if (word == ";"_w || closes(word) ||
        (word == "{"_w && tokens.holds({at, tokens.after(at)}, ";"_w)))
      return {};
    if (word == ">"_w) --depth;
    if (word == "<"_w && (is_identifier(tokens[at - 1]) || tokens[at - 1] == "template"_w) &&
        (literals || tokens[at + 1] != "<literal>"_w)) {
      ++depth;
    }
  }
  return at;
}

}  // namespace

std::optional<uint32_t> after_angles(const Tokens& tokens, uint32_t at) {
  const auto end = match_angles(tokens, at, true);
  return end ? end : match_angles(tokens, at, false);
}

uint32_t after_item(const Tokens& tokens, uint32_t at) {
  return tokens[at] == "<"_w ? after_angles(tokens, at).value_or(at + 1) : tokens.after(at);
}

}  // namespace km

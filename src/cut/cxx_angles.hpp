// Pairs up angle brackets, which the lexer cannot tell from comparisons.
#pragma once

#include "cut/cxx_tokens.hpp"

namespace km {

// Whether nothing can go on past it within its group.
constexpr bool closes(Word word) { return word == "<end>"_w || closes_group(word); }

// The token after the template arguments that open at `at`, or nothing if they do not close.
std::optional<uint32_t> after_angles(const Tokens& tokens, uint32_t at);
// The token after the one at `at`, or after the group or the template arguments that it opens.
uint32_t after_item(const Tokens& tokens, uint32_t at);

}  // namespace km

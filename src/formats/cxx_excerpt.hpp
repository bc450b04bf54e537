// Writes some of the tokens of a preprocessed text. `kept` has an entry for each token.
#pragma once

#include <functional>

#include "formats/cxx_tokens.hpp"

namespace km {

// Every kept token stays at its file, line and column, and below the same includes.
std::string excerpt_in_place(const Tokens& tokens, const std::vector<bool>& kept);

struct PackedExcerpt {
  std::string text;
  // "<line of the text> <file>:<line>", one to a line.
  std::string places;
};

// The name that a packed excerpt gives itself.
inline constexpr std::string_view kPackedName = "slice.cu";

// Without paths, blank lines or indentation, so that moving code changes nothing. Places are
// listed for the files that `listed` accepts.
PackedExcerpt excerpt_packed(const Tokens& tokens, const std::vector<bool>& kept,
                             const std::function<bool(uint32_t file)>& listed);

}  // namespace km

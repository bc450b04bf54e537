// Writes some of the tokens of a preprocessed text.
#pragma once

#include <map>

#include "cut/cxx_tokens.hpp"

namespace km {

// Text of one line to write in place of a token that is not kept.
using StandIns = std::map<uint32_t, std::string_view>;

// `kept` has an entry for each token. Every kept one stays at its file and line, below the same
// includes, and at its column unless a stand-in before it is longer than what was dropped.
std::string excerpt(const Tokens& tokens, const std::vector<bool>& kept,
                    const StandIns& stand_ins = {});

}  // namespace km

// Tokens, which servers and tools may echo: whatever they say passes through `scrub`.
#pragma once

#include "base/text.hpp"

namespace km {

void remember_secret(std::string_view secret);
// The trimmed value of the first variable that has one, remembered; else empty.
std::string token_from(const Strings& variables);
// Masks what was remembered, and the passwords and queries of URLs.
std::string scrub(std::string_view text);

}  // namespace km

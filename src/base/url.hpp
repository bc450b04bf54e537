#pragma once

#include <string>
#include <string_view>

namespace km {

// Masks passwords and tokens in the URLs of a text.
std::string hide_secrets(std::string_view text);

}  // namespace km

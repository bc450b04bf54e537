#pragma once

#include <string>
#include <string_view>

namespace km {

// The standard alphabet, padded, on one line.
std::string to_base64(std::string_view bytes);

}  // namespace km

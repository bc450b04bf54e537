#pragma once

#include <string_view>

namespace km {

// Lower-case letters, digits and dashes, as the loader demands.
inline bool is_kernel_name(std::string_view name) {
  return name.size() >= 2 && name.front() >= 'a' && name.back() != '-' &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string_view::npos;
}

// "owner/name", by the Hub's rules.
bool is_repository_id(std::string_view text);

}  // namespace km

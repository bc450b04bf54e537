#include "formats/kernel_name.hpp"

#include "base/utf8.hpp"

namespace km {

bool is_repository_id(std::string_view text) {
  const auto allowed = [](char c) { return is_word_char(c) || c == '-' || c == '.' || c == '/'; };
  return std::ranges::count(text, '/') == 1 && text.size() < 200 && is_ascii(text) &&
         std::ranges::all_of(text, allowed) &&
         !has_any(fmt::format("/{}/", text), {"//", "/.", "./", "/-", "-/", "--", ".."});
}

}  // namespace km

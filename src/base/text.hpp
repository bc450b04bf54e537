#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace km {

using Strings = std::vector<std::string>;

// Empty pieces are dropped.
Strings split(std::string_view text, std::string_view separators);
std::vector<std::string_view> lines(std::string_view text);
std::string join(const Strings& parts, std::string_view separator);
std::string_view trim(std::string_view text);
std::string lower(std::string_view text);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);
bool is_word_char(char c);
// Whether it is not empty, and has only such characters and those of `extra`.
bool is_word_with(std::string_view text, std::string_view extra);
// Lower-case digits only; true if empty.
bool is_hex(std::string_view text);

inline bool has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}
bool has_any(std::string_view text, std::initializer_list<std::string_view> parts);
bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes);
bool is_one_of(std::string_view text, std::initializer_list<std::string_view> choices);

template <class T, class U>
bool contains(const std::vector<T>& items, const U& item) {
  return std::find(items.begin(), items.end(), item) != items.end();
}
template <class T>
void append(std::vector<T>& items, const std::vector<T>& more) {
  items.insert(items.end(), more.begin(), more.end());
}
template <class T>
void append_new(std::vector<T>& items, const std::vector<T>& more) {
  for (const T& item : more) {
    if (!contains(items, item)) items.push_back(item);
  }
}
// Keeps the first of each. For lists too long for `append_new`, which is quadratic.
void drop_repeats(Strings& items);

std::optional<uint64_t> parse_number(std::string_view digits);
// "500M", "1.5 GiB" or a count of bytes. Units are powers of 1024.
std::optional<uint64_t> parse_size(std::string_view text);
std::string format_size(uint64_t bytes);
// "1 cell", "2 cells".
std::string count_of(size_t count, std::string_view noun);

// "did you mean `x`?" for a likely typo, else empty.
std::string typo_hint(std::string_view word, const Strings& choices);
// The same, else the list of choices.
std::string suggest(std::string_view word, const Strings& choices);

}  // namespace km

#include "base/text.hpp"

#include <fmt/ranges.h>

#include <array>
#include <cctype>
#include <charconv>
#include <numeric>
#include <unordered_set>
#include <utility>

namespace km {
namespace {

// Two letters in the wrong order are one slip.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> above;
  for (size_t i = 0; i < a.size(); ++i) {
    const std::vector<size_t> two_above = std::exchange(above, row);
    ++row[0];
    for (size_t j = 0; j < b.size(); ++j) {
      row[j + 1] = std::min({row[j] + 1, above[j + 1] + 1, above[j] + (a[i] == b[j] ? 0 : 1)});
      if (i > 0 && j > 0 && a[i] == b[j - 1] && a[i - 1] == b[j])
        row[j + 1] = std::min(row[j + 1], two_above[j - 1] + 1);
    }
  }
  return row.back();
}

}  // namespace

Strings split(std::string_view text, std::string_view separators) {
  Strings parts;
  size_t start = 0;
  while ((start = text.find_first_not_of(separators, start)) != std::string_view::npos) {
    const size_t end = text.find_first_of(separators, start);
    parts.emplace_back(text.substr(start, end - start));
    start = end;
  }
  return parts;
}

std::vector<std::string_view> lines(std::string_view text) {
  std::vector<std::string_view> result;
  while (!text.empty()) {
    const size_t end = std::min(text.find('\n'), text.size());
    result.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return result;
}

std::string join(const Strings& parts, std::string_view separator) {
  return fmt::format("{}", fmt::join(parts, separator));
}

std::string_view trim(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

std::string lower(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return result;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = 0; (at = text.find(from)) != std::string_view::npos;) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

void drop_repeats(Strings& items) {
  std::unordered_set<std::string> known;
  std::erase_if(items, [&](const std::string& item) { return !known.insert(item).second; });
}

bool is_word_char(char c) { return c == '_' || std::isalnum(static_cast<unsigned char>(c)) != 0; }

bool is_word_with(std::string_view text, std::string_view extra) {
  return !text.empty() &&
         std::ranges::all_of(text, [&](char c) { return is_word_char(c) || has(extra, {&c, 1}); });
}

bool is_hex(std::string_view text) {
  // Without a branch on each character, which no CPU could predict in a digest.
  bool hex = true;
  for (const char c : text)
    hex &= (static_cast<unsigned>(c - '0') < 10) | (static_cast<unsigned>(c - 'a') < 6);
  return hex;
}

bool has_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::any_of(parts.begin(), parts.end(), [&](auto part) { return has(text, part); });
}

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::any_of(prefixes.begin(), prefixes.end(), [&](auto p) { return text.starts_with(p); });
}

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::find(choices.begin(), choices.end(), text) != choices.end();
}

std::optional<uint64_t> parse_number(std::string_view digits) {
  uint64_t value = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, value);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

std::optional<uint64_t> parse_size(std::string_view text) {
  double value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, std::chars_format::fixed);
  if (error != std::errc()) return std::nullopt;
  const std::string unit = lower(trim(std::string_view(stop, end - stop)));
  if (!unit.empty() && unit != "b") {
    const size_t power = std::string_view("kmgt").find(unit[0]);
    if (power == std::string_view::npos || !is_one_of(unit.substr(1), {"", "b", "i", "ib"})) {
      return std::nullopt;
    }
    value *= static_cast<double>(uint64_t{1} << (10 * (power + 1)));
  }
  if (!(value >= 0 && value < 1e18)) return std::nullopt;
  return static_cast<uint64_t>(value);
}

std::string format_size(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB"};
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024 && unit + 1 < units.size(); ++unit) value /= 1024;
  return fmt::format("{:.1f} {}", value, units[unit]);
}

std::string count_of(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string typo_hint(std::string_view word, const Strings& choices) {
  const std::string* best = nullptr;
  size_t least = word.size() / 3 + 1;
  for (const std::string& choice : choices) {
    const size_t distance = edit_distance(lower(word), lower(choice));
    if (distance < least) {
      least = distance;
      best = &choice;
    }
  }
  return best != nullptr ? fmt::format("did you mean `{}`?", *best) : "";
}

std::string suggest(std::string_view word, const Strings& choices) {
  if (std::string hint = typo_hint(word, choices); !hint.empty()) return hint;
  return choices.empty() ? "remove it" : "choose from: " + join(choices, ", ");
}

}  // namespace km

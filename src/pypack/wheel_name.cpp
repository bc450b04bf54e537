#include "pypack/wheel_name.hpp"

#include <cctype>

#include "pypack/pep508.hpp"

namespace km {
namespace {

bool is_dotted_words(std::string_view text) {
  return std::all_of(text.begin(), text.end(), [](char c) { return is_word_char(c) || c == '.'; });
}

// `split` passes over empty pieces.
std::optional<Strings> split_strictly(std::string_view text, const std::string& separator) {
  Strings parts = split(text, separator);
  if (parts.empty() || join(parts, separator) != text) return std::nullopt;
  return parts;
}

Strings sorted_set(Strings items) {
  std::sort(items.begin(), items.end());
  items.erase(std::unique(items.begin(), items.end()), items.end());
  return items;
}

bool starts_with_digit(const std::string& text) {
  return std::isdigit(static_cast<unsigned char>(text[0])) != 0;
}

// CPython's ABI tags are its Python tag and some letters. Those of other Pythons follow no rule.
bool has_abi(const std::string& python, const std::string& abi) {
  if (abi.starts_with("abi3")) return python.starts_with("cp3");
  if (abi.starts_with("cp")) return abi.substr(0, abi.find_last_of("0123456789") + 1) == python;
  return !starts_with_any(python, {"cp", "py"}) || python.starts_with("pyston");
}

}  // namespace

std::optional<Strings> parse_tag_set(std::string_view text) {
  return is_dotted_words(text) ? split_strictly(lower(text), ".") : std::nullopt;
}

std::optional<WheelName> WheelName::parse(std::string_view file_name) {
  if (!file_name.ends_with(".whl")) return std::nullopt;
  Strings parts =
      split_strictly(file_name.substr(0, file_name.size() - 4), "-").value_or(Strings{});
  if (parts.size() < 5) return std::nullopt;
  // No Python tag starts with a digit, which tells a build tag from a label.
  if (!starts_with_digit(parts[2])) parts.emplace(parts.begin() + 2);
  if (parts.size() == 6) parts.emplace_back();
  if (parts.size() != 7) return std::nullopt;
  const auto version = PyVersion::parse(parts[1]);
  const auto python = parse_tag_set(parts[3]);
  const auto abi = parse_tag_set(parts[4]);
  const auto platform = parse_tag_set(parts[5]);
  if (!is_valid_name(parts[0]) || !version || trim(parts[1]) != parts[1] ||
      !is_dotted_words(parts[2]) || !python || !abi || !platform ||
      std::any_of(python->begin(), python->end(), starts_with_digit) ||
      !is_dotted_words(parts[6]) || lower(parts[6]) != parts[6]) {
    return std::nullopt;
  }
  return WheelName{parts[0], *version, parts[2], *python, *abi, *platform, parts[6]};
}

std::string WheelName::stem() const { return escaped_name(name) + "-" + version.str(); }

std::string WheelName::str() const {
  Strings parts{stem()};
  if (!build.empty()) parts.push_back(build);
  for (const Strings* set : {&python, &abi, &platform})
    parts.push_back(join(sorted_set(*set), "."));
  if (!label.empty()) parts.push_back(label);
  return join(parts, "-") + ".whl";
}

Strings WheelName::tags() const {
  Strings all;
  for (const std::string& one_python : python) {
    for (const std::string& one_abi : abi) {
      for (const std::string& one_platform : platform) {
        all.push_back(join({one_python, one_abi, one_platform}, "-"));
      }
    }
  }
  return sorted_set(std::move(all));
}

bool WheelName::is_installable() const {
  const auto is_specific = [](const std::string& tag) { return tag != "any"; };
  if (contains(abi, "none")) return true;
  if (std::none_of(platform.begin(), platform.end(), is_specific)) return false;
  return std::find_first_of(python.begin(), python.end(), abi.begin(), abi.end(), has_abi) !=
         python.end();
}

}  // namespace km

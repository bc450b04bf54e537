#include "package/cmake_command.hpp"

#include <map>
#include <utility>

#include "base/error.hpp"
#include "base/utf8.hpp"

namespace km {
namespace {

// data/cmake/text.cmake defines the variables.
std::string cmake_argument(const std::string& text) {
  const bool keyword_like =
      std::ranges::all_of(text, [](char c) { return is_word_char(c) && (c < 'a' || c > 'z'); }) &&
      !parse_number(text) && !text.empty();
  if (keyword_like) return "${TEXT}" + text;
  if (is_word_with(text, "+,-./:=")) return text;

  static const std::map<char, std::string_view> escapes{
      {';', "${SEMICOLON}"}, {'[', "${OPEN_BRACKET}"}, {']', "${CLOSE_BRACKET}"},
      {'"', "\\\""},         {'\\', "${BACKSLASH}"},   {'$', "\\$"},
      {'\t', "\\t"}};
  std::string quoted = "\"";
  for (const char c : text) {
    if (const auto escape = escapes.find(c); escape != escapes.end()) {
      quoted += escape->second;
    } else if (static_cast<unsigned char>(c) < ' ') {
      throw InputError(fmt::format("a CMake project cannot hold {}", printable(text)),
                       "write that name or flag without line breaks and control characters");
    } else {
      quoted += c;
    }
  }
  return quoted + "\"";
}

}  // namespace

CmakeCommand::CmakeCommand(std::string name, const std::string& argument)
    : head_(std::move(name) + "(" + cmake_argument(argument)) {}

CmakeCommand& CmakeCommand::flag(const char* keyword, bool set) {
  if (set) groups_.push_back({keyword});
  return *this;
}

CmakeCommand& CmakeCommand::one(const char* keyword, const std::string& value) {
  return value.empty() ? *this : list(keyword, {value});
}

CmakeCommand& CmakeCommand::one(const char* keyword, const std::optional<Version>& version) {
  return version ? one(keyword, version->series().str()) : *this;
}

CmakeCommand& CmakeCommand::list(const char* keyword, const Strings& values) {
  flag(keyword, !values.empty());
  for (const std::string& value : values) groups_.back().push_back(cmake_argument(value));
  return *this;
}

CmakeCommand& CmakeCommand::raw(const char* keyword, const std::string& code) {
  groups_.push_back({keyword, code});
  return *this;
}

std::string CmakeCommand::str() const {
  constexpr size_t kWidth = 98;
  std::string line = head_;
  for (const Strings& group : groups_) line += (line.ends_with('(') ? "" : " ") + join(group, " ");
  if (line.size() <= kWidth) return line + ")\n";

  std::string text = head_;
  for (const Strings& group : groups_) {
    line = "  " + group[0];
    for (size_t i = 1; i < group.size(); ++i) {
      if (line.size() + group[i].size() >= kWidth) text += "\n" + std::exchange(line, "   ");
      line += " " + group[i];
    }
    text += "\n" + line;
  }
  return text + ")\n";
}

}  // namespace km

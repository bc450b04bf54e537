#include <toml++/toml.h>

#include <map>

#include "base/error.hpp"
#include "base/utf8.hpp"
#include "formats/document.hpp"

namespace km {
namespace {

// The index after the string that begins at `at`.
size_t end_of_string(std::string_view text, size_t at) {
  const char quote = text[at];
  const std::string mark(text.substr(at, 3) == std::string(3, quote) ? 3 : 1, quote);
  for (at += mark.size(); at < text.size() && !text.substr(at).starts_with(mark); ++at) {
    if (text[at] == '\n' && mark.size() == 1) return at;
    if (text[at] == '\\' && quote == '"') ++at;
  }
  at += mark.size();
  while (mark.size() == 3 && at < text.size() && text[at] == quote) ++at;
  return at;
}

// toml++ limits the nesting of values, but overflows the stack on a key of very many parts.
void refuse_deep_keys(std::string_view text, const std::string& name) {
  constexpr size_t kMostParts = 64;
  for (size_t at = 0, parts = 1; at < text.size();) {
    const char c = text[at];
    if (c == '=' || c == ',' || c == '\n') parts = 1;
    if (c == '.' && ++parts > kMostParts) {
      throw InputError(fmt::format("{}:{}: a key has more than {} parts", name,
                                   std::ranges::count(text.substr(0, at), '\n') + 1, kMostParts),
                       "correct that line");
    }
    at = c == '"' || c == '\'' ? end_of_string(text, at) : c == '#' ? text.find('\n', at) : at + 1;
  }
}

}  // namespace

struct TomlCodec {
  std::vector<std::string_view> rows;
  std::map<size_t, std::vector<size_t>> columns;  // by line: where each character begins

  // A number's own spelling, so that a message about 2.10 never says 2.1.
  std::string spelling(const toml::source_region& region) {
    const std::string_view row = rows.at(region.begin.line - 1);
    std::vector<size_t>& starts = columns[region.begin.line];
    if (starts.empty()) {
      for (size_t i = 0; i < row.size(); ++i) {
        if ((row[i] & 0xC0) != 0x80) starts.push_back(i);
      }
    }
    const size_t at =
        region.begin.column <= starts.size() ? starts[region.begin.column - 1] : row.size();
    return std::string(row.substr(at, row.find_first_of(" \t\r,]}#", at) - at));
  }

  void fill(Value& value, const toml::node& node) {
    const auto add = [&](std::string_view key, const toml::node& item) {
      Value child = value.child(std::string(key));
      child.line_ = item.source().begin.line;
      fill(child, item);
      value.push(std::move(child));
    };
    if (const auto* table = node.as_table()) {
      value.type_ = Value::Type::table;
      for (const auto& [key, item] : *table) add(key.str(), item);
      std::stable_sort(value.own_children().begin(), value.own_children().end(),
                       [](const Value& a, const Value& b) { return a.line_ < b.line_; });
    } else if (const auto* array = node.as_array()) {
      value.type_ = Value::Type::list;
      for (const toml::node& item : *array) add("", item);
    } else if (const auto* text = node.as_string()) {
      value.type_ = Value::Type::string;
      value.text_ = text->get();
    } else if (const auto* number = node.as_integer()) {
      value.type_ = Value::Type::integer;
      value.text_ = std::to_string(number->get());
    } else {
      value.type_ = node.is_boolean() ? Value::Type::boolean : Value::Type::other;
      value.text_ = spelling(node.source());
    }
  }

  static Value parse(const std::string& text, const std::string& name) {
    refuse_deep_keys(text, name);
    TomlCodec codec{lines(text)};
    Value root;
    root.file_ = name;
    try {
      codec.fill(root, toml::parse(text));
    } catch (const toml::parse_error& error) {
      const size_t line = error.source().begin.line;
      const bool shown = line >= 1 && line <= codec.rows.size();
      throw InputError(
          fmt::format("{}:{}: not valid TOML: {}\n  {}", name, line, error.description(),
                      shown ? trim(codec.rows[line - 1]).substr(0, 200) : ""),
          has(error.description(), "utf-8") ? "save the file as UTF-8" : "correct that line");
    }
    return root;
  }
};

Value parse_toml(std::string_view text, const std::string& name) {
  return TomlCodec::parse(decode_text(text), name);
}

Value read_toml(const fs::path& path) {
  constexpr uint64_t kLimit = 16 << 20;
  const std::string name = display_path(path);
  if (!is_file(path)) throw InputError(name + " is not a file", "check the path");
  if (fs::file_size(path) > kLimit) {
    throw InputError(fmt::format("{} is larger than {}", name, format_size(kLimit)),
                     "check that it is the right file");
  }
  const auto text = try_read_file(path);
  if (!text) throw InputError("cannot read " + name, "check its permissions");
  return parse_toml(*text, name);
}

}  // namespace km

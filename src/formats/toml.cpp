#include <toml++/toml.h>

#include "base/error.hpp"
#include "formats/document.hpp"

namespace km {

struct TomlCodec {
  std::vector<std::string_view> rows;

  // A number's own spelling, so that a message about 2.10 never says 2.1.
  std::string spelling(const toml::source_region& region) const {
    const std::string_view row = rows.at(region.begin.line - 1);
    size_t at = 0;
    for (size_t column = 1; column < region.begin.column && at < row.size(); ++column) {
      do ++at;
      while (at < row.size() && (row[at] & 0xC0) == 0x80);
    }
    return std::string(row.substr(at, row.find_first_of(" \t\r,]}#", at) - at));
  }

  void fill(Value& value, const toml::node& node) const {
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
    const TomlCodec codec{lines(text)};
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

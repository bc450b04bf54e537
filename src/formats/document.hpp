// TOML and JSON as one tree of values that know their file, line and key, so that every reader
// gives the same kind of error. It also keeps both parsers' headers out of the other files.
#pragma once

#include <memory>

#include "base/files.hpp"
#include "formats/arch.hpp"
#include "formats/version.hpp"

namespace km {

class Value {
 public:
  enum class Type { absent, table, list, string, integer, decimal, boolean, json, other };

  // An empty table, a list, or a scalar: for documents that we write.
  static Value table();
  static Value list();
  Value() = default;
  Value(std::string text);
  Value(const char* text) : Value(std::string(text)) {}
  Value(const Strings& texts);
  Value(bool flag);
  Value(int64_t number);
  Value(size_t number) : Value(static_cast<int64_t>(number)) {}
  Value(int number) : Value(int64_t{number}) {}
  Value(double number);
  Value& set(std::string key, Value value);
  Value& push(Value value);

  explicit operator bool() const { return type_ != Type::absent; }
  Type type() const { return type_; }
  const std::string& key() const { return key_; }

  // The accessors throw InputError for a wrong type. An absent value is an empty table or list.
  // Absent if there is no such key.
  Value find(std::string_view key) const;
  // `example` completes the hint "add `key = ...`".
  Value require(std::string_view key, std::string_view example) const;
  void allow_only(const Strings& keys) const;
  const std::vector<Value>& entries() const&;
  const std::vector<Value>& items() const&;
  // Copies, so that a loop over `find(...).items()` holds nothing of a temporary.
  std::vector<Value> entries() const&& { return entries(); }
  std::vector<Value> items() const&& { return items(); }
  std::string string() const;
  std::string string_or(std::string fallback) const;
  std::string choice(const Strings& choices) const;
  Strings strings() const;
  Strings choices(const Strings& choices) const;
  int64_t integer() const;
  bool boolean_or(bool fallback) const;
  Version version() const;
  std::optional<Version> optional_version() const;
  std::vector<Version> versions() const;
  Archs archs() const;

  // "file:line: `dotted.key`"
  std::string where() const;
  [[noreturn]] void fail(std::string_view problem, std::string hint) const;

 private:
  friend struct TomlCodec;
  friend struct JsonCodec;
  void expect(Type type, std::string_view description, std::string hint) const;
  Value child(std::string key) const;
  std::vector<Value>& own_children();

  Type type_ = Type::absent;
  std::string text_;  // a scalar, as written
  std::shared_ptr<std::vector<Value>> children_;
  std::string key_;
  std::string path_;
  std::string file_;
  unsigned line_ = 0;
};

// `name` is the file's name in messages.
Value parse_toml(std::string_view text, const std::string& name);
Value read_toml(const fs::path& path);
Value parse_json(std::string_view text, const std::string& name);
Value read_json(const fs::path& path);
// Indented, keys in the order they were set, with a final newline.
std::string to_json(const Value& value);
// Stands for `value` in to_json, and in nothing else. It takes a fraction of the memory.
Value frozen_json(const Value& value);

// Both give null for none.
inline Value text_or_null(const std::string& text) { return text.empty() ? Value() : Value(text); }
template <class T>
Value version_json(const std::optional<T>& version) {
  return version ? Value(version->str()) : Value();
}
// In quotes, with escapes. It is a TOML string too.
std::string json_string(std::string_view text);

// Of a document that kernmill stored.
void require_format_1(const Value& document, const std::string& hint = "upgrade kernmill");

}  // namespace km

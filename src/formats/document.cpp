#include "formats/document.hpp"

#include <charconv>

#include "base/error.hpp"

namespace km {

Value Value::table() {
  Value value;
  value.type_ = Type::table;
  return value;
}

Value Value::list() {
  Value value;
  value.type_ = Type::list;
  return value;
}

Value::Value(std::string text) : type_(Type::string), text_(std::move(text)) {}
Value::Value(bool flag) : type_(Type::boolean), text_(flag ? "true" : "false") {}
Value::Value(int64_t number) : type_(Type::integer), text_(std::to_string(number)) {}
Value::Value(double number) : type_(Type::decimal), text_(fmt::format("{:.3f}", number)) {}
Value::Value(const Strings& texts) : type_(Type::list) {
  for (const std::string& text : texts) push(text);
}

// Copies share their children until one of them is changed.
std::vector<Value>& Value::own_children() {
  if (!children_) children_ = std::make_shared<std::vector<Value>>();
  if (children_.use_count() > 1) children_ = std::make_shared<std::vector<Value>>(*children_);
  return *children_;
}

Value& Value::set(std::string key, Value value) {
  value.key_ = std::move(key);
  return push(std::move(value));
}

Value& Value::push(Value value) {
  own_children().push_back(std::move(value));
  return *this;
}

Value Value::child(std::string key) const {
  Value value;
  value.path_ = path_.empty() || key.empty() ? path_ + key : fmt::format("{}.{}", path_, key);
  value.key_ = std::move(key);
  value.file_ = file_;
  value.line_ = line_;
  return value;
}

std::string Value::where() const {
  std::string text = line_ > 0 ? fmt::format("{}:{}:", file_, line_) : file_ + ":";
  return path_.empty() ? text : fmt::format("{} `{}`", text, path_);
}

void Value::fail(std::string_view problem, std::string hint) const {
  throw InputError(fmt::format("{} {}", where(), problem), std::move(hint));
}

void Value::expect(Type type, std::string_view description, std::string hint) const {
  if (type_ == Type::absent) fail("is missing", fmt::format("add it, as {}", description));
  if (type_ != type) fail(fmt::format("must be {}", description), std::move(hint));
}

const std::vector<Value>& Value::entries() const& {
  static const std::vector<Value> none;
  if (*this) expect(Type::table, "a table", fmt::format("write it as a `[{}]` section", path_));
  return children_ ? *children_ : none;
}

const std::vector<Value>& Value::items() const& {
  static const std::vector<Value> none;
  if (*this && type_ != Type::list) {
    fail("must be a list",
         fmt::format("write `{} = [\"{}\"]`", key_, text_.empty() ? "..." : text_));
  }
  return children_ ? *children_ : none;
}

Value Value::find(std::string_view key) const {
  for (const Value& entry : entries()) {
    if (entry.key_ == key) return entry;
  }
  return child(std::string(key));
}

Value Value::require(std::string_view key, std::string_view example) const {
  Value value = find(key);
  if (!value) {
    value.fail("is missing", fmt::format("add `{} = {}`{}", key, example,
                                         path_.empty() ? "" : fmt::format(" to [{}]", path_)));
  }
  return value;
}

void Value::allow_only(const Strings& keys) const {
  for (const Value& entry : entries()) {
    if (!contains(keys, entry.key_)) entry.fail("is not a known key", suggest(entry.key_, keys));
  }
}

std::string Value::string() const {
  expect(
      Type::string, "a string",
      text_.empty() ? "write one value, in quotes" : fmt::format("write \"{}\", in quotes", text_));
  if (has(text_, std::string_view("\0", 1))) fail("holds a NUL character", "remove it");
  return text_;
}

std::string Value::string_or(std::string fallback) const {
  return *this ? string() : std::move(fallback);
}

std::string Value::choice(const Strings& choices) const {
  if (!contains(choices, string())) {
    fail(fmt::format("cannot be \"{}\"", text_), suggest(text_, choices));
  }
  return text_;
}

Strings Value::strings() const {
  Strings result;
  for (const Value& item : items()) result.push_back(item.string());
  return result;
}

Strings Value::choices(const Strings& choices) const {
  Strings result;
  for (const Value& item : items()) append_new(result, {item.choice(choices)});
  return result;
}

int64_t Value::integer() const {
  expect(Type::integer, "a whole number", "write digits alone, with no quotes");
  int64_t number = 0;
  if (std::from_chars(text_.data(), text_.data() + text_.size(), number).ec != std::errc())
    fail("is too large", "");
  return number;
}

bool Value::boolean_or(bool fallback) const {
  if (!*this) return fallback;
  expect(Type::boolean, "true or false", "write it with no quotes");
  return text_ == "true";
}

Version Value::version() const {
  const auto version = parse_cuda_version(trim(string()));
  if (!version) fail(fmt::format("is not a version: \"{}\"", text_), "write it like \"12.8\"");
  return *version;
}

std::optional<Version> Value::optional_version() const {
  return *this ? std::optional(version()) : std::nullopt;
}

std::vector<Version> Value::versions() const {
  constexpr size_t kMostVersions = 100;
  if (items().size() > kMostVersions)
    fail(fmt::format("has more than {} versions", kMostVersions), "list only those to build for");
  std::vector<Version> result;
  for (const Value& item : items()) result.push_back(item.version());
  return result;
}

Archs Value::archs() const {
  Archs result;
  for (const Value& item : items()) {
    for (const std::string& word : split(item.string(), ",; ")) {
      const auto archs = parse_archs(word);
      if (!archs) {
        item.fail(fmt::format("has \"{}\", which is not a CUDA arch", word),
                  R"(write it like "8.0", "9.0a" or "12.0+PTX")");
      }
      append(result, *archs);
    }
  }
  return result;
}

std::string json_string(std::string_view text) {
  return std::string(trim(to_json(std::string(text))));
}

void require_format_1(const Value& document, const std::string& hint) {
  if (const Value format = document.find("format"); format.integer() != 1)
    format.fail("is that of a later kernmill", hint);
}

}  // namespace km

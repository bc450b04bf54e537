#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "formats/document.hpp"

namespace km {

using Json = nlohmann::ordered_json;

struct JsonCodec {
  static void fill(Value& value, const Json& json, int depth = 0) {
    constexpr int kDeepest = 100;
    if (depth > kDeepest) throw Error(value.file_ + " is nested too deeply");
    if (json.is_structured()) {
      value.type_ = json.is_object() ? Value::Type::table : Value::Type::list;
      for (const auto& item : json.items()) {
        Value child = value.child(json.is_object() ? item.key() : "");
        fill(child, item.value(), depth + 1);
        value.push(std::move(child));
      }
    } else if (json.is_string()) {
      value.type_ = Value::Type::string;
      value.text_ = json.get<std::string>();
    } else if (!json.is_null()) {
      value.type_ = json.is_boolean()          ? Value::Type::boolean
                    : json.is_number_integer() ? Value::Type::integer
                                               : Value::Type::decimal;
      value.text_ = json.dump();
    }
  }

  static Value parse(std::string_view text, const std::string& name) {
    const Json json = Json::parse(text, nullptr, false);
    if (json.is_discarded()) throw Error(name + " is not valid JSON");
    Value root;
    root.file_ = name;
    fill(root, json);
    return root;
  }

  static Json convert(const Value& value) {
    if (value.type_ == Value::Type::table) {
      Json object = Json::object();
      for (const Value& entry : value.entries()) object[entry.key_] = convert(entry);
      return object;
    }
    if (value.type_ == Value::Type::list) {
      Json array = Json::array();
      for (const Value& item : value.items()) array.push_back(convert(item));
      return array;
    }
    if (value.type_ == Value::Type::string) return value.text_;
    return value ? Json::parse(value.text_) : Json();
  }
};

Value parse_json(std::string_view text, const std::string& name) {
  return JsonCodec::parse(text, name);
}

std::string to_json(const Value& value) {
  return JsonCodec::convert(value).dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace km

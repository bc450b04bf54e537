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

  static void write_string(std::string& out, const std::string& text) {
    const auto plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
    if (std::ranges::all_of(text, plain)) {
      out.append(1, '"').append(text).append(1, '"');
    } else {
      out += Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
    }
  }

  // Of a key that was set twice, the first place and the last value count.
  static const Value* current(const std::vector<Value>& entries, const Value& entry) {
    const auto same = [&](const Value& other) { return other.key_ == entry.key_; };
    if (&*std::ranges::find_if(entries, same) != &entry) return nullptr;
    return &*std::find_if(entries.rbegin(), entries.rend(), same);
  }

  static void write_children(std::string& out, const Value& value, size_t indent) {
    const bool table = value.type_ == Value::Type::table;
    const std::vector<Value>& children = table ? value.entries() : value.items();
    out += table ? '{' : '[';
    for (const Value& child : children) {
      const Value* shown = table ? current(children, child) : &child;
      if (shown == nullptr) continue;
      out.append(&child == children.data() ? "\n" : ",\n").append(indent + 2, ' ');
      if (table) {
        write_string(out, child.key_);
        out += ": ";
      }
      write(out, *shown, indent + 2);
    }
    if (!children.empty()) out.append(1, '\n').append(indent, ' ');
    out += table ? '}' : ']';
  }

  // As Json::dump(2) would. A second tree to call it on costs a large plan half its time.
  static void write(std::string& out, const Value& value, size_t indent) {
    using Type = Value::Type;
    if (value.type_ == Type::table || value.type_ == Type::list) {
      write_children(out, value, indent);
    } else if (value.type_ == Type::string) {
      write_string(out, value.text_);
    } else if (value.type_ == Type::json) {
      std::string_view rest = value.text_;
      for (size_t end = 0; (end = rest.find('\n')) != rest.npos; rest.remove_prefix(end + 1))
        out.append(rest.substr(0, end + 1)).append(indent, ' ');
      out += rest;
    } else if (value.type_ == Type::boolean) {
      out += value.text_;
    } else {
      out += value ? Json::parse(value.text_).dump() : "null";
    }
  }

  static Value freeze(const Value& value) {
    Value frozen;
    frozen.type_ = Value::Type::json;
    write(frozen.text_, value, 0);
    frozen.text_.shrink_to_fit();
    return frozen;
  }
};

Value parse_json(std::string_view text, const std::string& name) {
  return JsonCodec::parse(text, name);
}

std::string to_json(const Value& value) {
  std::string text;
  JsonCodec::write(text, value, 0);
  text += '\n';
  return text;
}

Value frozen_json(const Value& value) { return JsonCodec::freeze(value); }

}  // namespace km

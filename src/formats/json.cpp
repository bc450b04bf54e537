#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/error.hpp"
#include "formats/document.hpp"

namespace km {

using Json = nlohmann::ordered_json;

struct JsonCodec {
  // Fills values as the text is read. The library's own tree takes quadratic time for a table.
  class Reader {
   public:
    explicit Reader(Value& root) : root_(root) {}

    bool null() { return put(Value::Type::absent, ""); }
    bool boolean(bool flag) { return put(Value::Type::boolean, flag ? "true" : "false"); }
    bool number_integer(int64_t n) { return put(Value::Type::integer, std::to_string(n)); }
    bool number_unsigned(uint64_t n) { return put(Value::Type::integer, std::to_string(n)); }
    bool number_float(double n, const std::string&) {
      return put(Value::Type::decimal, Json(n).dump());
    }
    bool string(std::string& text) { return put(Value::Type::string, std::move(text)); }
    static bool binary(Json::binary_t&) { return false; }
    bool key(std::string& text) {
      key_ = std::move(text);
      return true;
    }
    bool start_object(size_t) { return open(Value::Type::table); }
    bool start_array(size_t) { return open(Value::Type::list); }
    bool end_object() { return end_array(); }
    bool end_array() {
      open_.pop_back();
      return true;
    }
    static bool parse_error(size_t, const std::string&, const Json::exception&) { return false; }

   private:
    struct Open {
      Value* value;
      std::unordered_map<std::string, size_t> places;
    };

    // Of a key that comes twice, the first place and the last value count.
    Value& next() {
      constexpr size_t kDeepest = 100;
      if (open_.size() > kDeepest) throw Error(root_.file_ + " is nested too deeply");
      if (open_.empty()) return root_;
      auto& [parent, places] = open_.back();
      std::vector<Value>& children = parent->own_children();
      if (parent->type_ == Value::Type::list) return children.emplace_back(parent->child(""));
      const auto [place, added] = places.try_emplace(key_, children.size());
      if (added) children.emplace_back();
      return children[place->second] = parent->child(key_);
    }

    bool put(Value::Type type, std::string text) {
      Value& value = next();
      value.type_ = type;
      value.text_ = std::move(text);
      return true;
    }

    bool open(Value::Type type) {
      Value& value = next();
      value.type_ = type;
      open_.push_back({&value, {}});
      return true;
    }

    Value& root_;
    std::vector<Open> open_;
    std::string key_;
  };

  static Value parse(std::string_view text, const std::string& name) {
    Value root;
    root.file_ = name;
    Reader reader(root);
    if (!Json::sax_parse(text, &reader)) throw Error(name + " is not valid JSON");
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
  static std::vector<const Value*> current(const std::vector<Value>& children, bool table) {
    std::vector<const Value*> shown;
    std::unordered_map<std::string_view, size_t> places;
    for (const Value& child : children) {
      const size_t at =
          table ? places.try_emplace(child.key_, shown.size()).first->second : shown.size();
      if (at == shown.size()) shown.emplace_back();
      shown[at] = &child;
    }
    return shown;
  }

  static void write_children(std::string& out, const Value& value, size_t indent) {
    const bool table = value.type_ == Value::Type::table;
    const auto children = current(table ? value.entries() : value.items(), table);
    out += table ? '{' : '[';
    for (const Value* child : children) {
      out.append(child == children[0] ? "\n" : ",\n").append(indent + 2, ' ');
      if (table) {
        write_string(out, child->key_);
        out += ": ";
      }
      write(out, *child, indent + 2);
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

Value read_json(const fs::path& path) { return parse_json(read_text(path), display_path(path)); }

std::string to_json(const Value& value) {
  std::string text;
  JsonCodec::write(text, value, 0);
  text += '\n';
  return text;
}

Value frozen_json(const Value& value) { return JsonCodec::freeze(value); }

}  // namespace km

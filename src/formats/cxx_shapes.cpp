#include "formats/cxx_shapes.hpp"

#include <climits>

namespace km {

using Kind = Declaration::Kind;

bool is_plain_call(const Tokens& tokens, uint32_t name) {
  // Template arguments can make a parameter convertible, though not in `get<0>(x)`.
  if (tokens[name + 1] == "<"_w && tokens.spelling(name) == "get")
    name = after_item(tokens, name + 1) - 1;
  if (tokens[name + 1] != "("_w) return false;
  for (uint32_t at = name + 2; at < tokens.after(name + 1); at = tokens.after(at)) {
    if (tokens[at] == "{"_w && (tokens[at - 1] == "("_w || tokens[at - 1] == ","_w)) return false;
  }
  return true;
}

bool is_brought_in(const Tokens& tokens, uint32_t name) {
  return tokens[name + 1] == ";"_w && tokens[name - 1] == "::"_w &&
         (tokens[name - 3] == "using"_w ||
          (tokens[name - 3] == "::"_w && tokens[name - 4] == "using"_w));
}

// Commas between template arguments count too.
int most_arguments(const Tokens& tokens, uint32_t name) {
  if (tokens[name + 1] != "("_w) return INT_MAX;
  const uint32_t close = tokens.after(name + 1) - 1;
  int count = close == name + 2 ? 0 : 1;
  for (uint32_t at = name + 2; at < close; at = tokens.after(at)) {
    if (tokens[at] == "..."_w) return INT_MAX;
    count += tokens[at] == ","_w ? 1 : 0;
  }
  return count;
}

bool declares_variable(const Tokens& tokens, const Declaration& d, uint32_t name) {
  const auto ends_type = [](Word word) { return is_identifier(word) || is_builtin_type(word); };
  const Word before = tokens[name - 1];
  const Word next = tokens[name + 1];
  if (next != "="_w && next != ","_w && next != ")"_w && next != ";"_w && next != ":"_w)
    return false;
  if (ends_type(before)) return true;
  const bool marked = before == "&"_w || before == "*"_w || before == "&&"_w;
  if (before != ">"_w && !(marked && (ends_type(tokens[name - 2]) || tokens[name - 2] == ">"_w)))
    return false;
  if (next == "="_w) return true;
  if (name < d.parameters.begin || name >= d.parameters.end) return false;
  uint32_t start = d.parameters.begin;
  bool in_default = false;
  for (; start < name; start = tokens.after(start)) {
    in_default = (in_default || tokens[start] == "="_w) && tokens[start] != ","_w;
  }
  return start == name && !in_default;
}

bool declares_enumerator(const Tokens& tokens, const Declaration& d, uint32_t name) {
  const Word next = tokens[name + 1];
  return d.is_enumeration && name > d.body.begin &&
         (tokens[name - 1] == ","_w || name == d.body.begin + 1) &&
         (next == ","_w || next == "="_w || next == "}"_w);
}

std::string_view literal_suffix(const Tokens& tokens, uint32_t literal) {
  const std::string_view text = tokens.spelling(literal);
  if (text.back() == '"' || text.back() == '\'')
    return is_identifier(tokens[literal + 1]) ? tokens.spelling(literal + 1) : "";
  const bool hex = starts_with_any(text, {"0x", "0X"});
  const size_t end =
      text.find_first_not_of(hex ? "0123456789abcdefABCDEFxXpP.'" : "0123456789eEbB.'");
  return end == std::string_view::npos ? "" : text.substr(end);
}

std::string operator_name(const Tokens& tokens, const Declaration& d) {
  const uint32_t end = d.kind == Kind::function ? d.parameters.begin - 1 : d.span.end - 1;
  std::string name;
  for (uint32_t at = d.names[0]; at < end; ++at) name += tokens.spelling(at);
  return name;
}

Strings detected_operators(const Tokens& tokens, const Declaration& d) {
  Strings names;
  uint32_t until = 0;
  for (uint32_t at = d.span.begin; at < d.span.end; ++at) {
    const Word word = tokens[at];
    // In a function's body, a `decltype` that fails is an error.
    const bool in_body = d.kind == Kind::function && !d.body.empty() && at > d.body.begin;
    if ((is_typeof(word) || word == "sizeof"_w) && !in_body)
      until = std::max(until, tokens.after(at + 1));
    if (word == "requires"_w) {
      const uint32_t body = tokens[at + 1] == "("_w ? tokens.after(at + 1) : at + 1;
      if (tokens[body] == "{"_w) until = std::max(until, tokens.after(body));
    }
    const bool symbol = word == "<operator>"_w || word == "<"_w || word == ">"_w ||
                        (word >= "*"_w && word <= "!"_w);
    if (at >= until || !symbol) continue;
    // An operator may be two tokens, as `>>` and `+=` can be.
    const std::string name = fmt::format("operator{}", tokens.spelling(at));
    append_new(names, {name, name + std::string(tokens.spelling(at + 1))});
  }
  return names;
}

bool converts_to_anything(const Tokens& tokens, const Declaration& d) {
  if (!d.is_member() || !d.is_template || tokens[d.names[0]] != "operator"_w) return false;
  const uint32_t type = d.names[0] + (tokens[d.names[0] + 1] == "const"_w ? 2 : 1);
  return is_identifier(tokens[type]) && tokens[type + 1] != "<"_w && tokens[type + 1] != "::"_w &&
         tokens.holds(d.heads, tokens[type]);
}

bool is_literal_operator(const Tokens& tokens, const Declaration& d) {
  return d.is_special && tokens[d.names[0] + 1] == "<literal>"_w;
}

bool is_deduction_guide(const Tokens& tokens, const Declaration& d) {
  // A function with such an arrow says `auto`.
  return d.kind == Declaration::Kind::function && !d.is_deduced && !d.is_special &&
         d.body.empty() && tokens[d.parameters.end + 1] == "->"_w;
}

bool only_names_types(const Tokens& tokens, const Declaration& d) {
  for (uint32_t at = d.span.begin; at < d.span.end; ++at) {
    const Word word = tokens[at];
    if ((word == "::"_w && tokens[at - 1] == ">"_w) || word == "{"_w || word == "sizeof"_w ||
        word == "typename"_w || is_typeof(word) ||
        (word == "="_w && at > d.parameters.begin && at < d.parameters.end)) {
      return false;
    }
  }
  return !d.is_template;
}

std::vector<Span> required_parameters(const Tokens& tokens, const Declaration& function) {
  std::vector<Span> required;
  if (parameter_count(tokens, function) == 0) return required;
  uint32_t begin = function.parameters.begin;
  for (uint32_t at = begin; at < function.parameters.end; at = after_item(tokens, at)) {
    if (tokens[at] == "="_w || tokens[at] == "..."_w) return required;
    if (tokens[at] != ","_w) continue;
    required.push_back({begin, at});
    begin = at + 1;
  }
  required.push_back({begin, function.parameters.end});
  return required;
}

size_t parameter_count(const Tokens& tokens, const Declaration& function) {
  const auto [begin, end] = function.parameters;
  if (begin == end || (end == begin + 1 && tokens[begin] == "void"_w)) return 0;
  size_t count = 1;
  for (uint32_t at = begin; at < end; at = after_item(tokens, at)) {
    count += tokens[at] == ","_w ? 1 : 0;
  }
  return count;
}

}  // namespace km

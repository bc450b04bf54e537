#include "cut/needed_types.hpp"

#include "formats/cxx_shapes.hpp"

namespace km {
namespace {

using Kind = Declaration::Kind;

class TypeReader {
 public:
  TypeReader(const UnitText& text, uint32_t index)
      : text_(text), t_(text.tokens()), index_(index), d_(text[index]) {}

  struct Use {
    std::vector<uint32_t> declarations;
    bool nested = false;  // it names a class within that one
    Span arguments;
    std::optional<uint32_t> alias;  // in place of `declarations`
  };

  // Every class that is part of the types in `span`: with `vector<Stack>`, also `IValue`.
  void collect(Span span, int depth, std::vector<Use>& found) const {
    constexpr int kDeepest = 8;
    for (const Use& use : classes(span)) {
      // `a<T>...` may expand to nothing.
      if (depth > kDeepest || (!use.arguments.empty() && t_[use.arguments.end + 1] == "..."_w))
        continue;
      if (const auto base = required_base(use)) {
        collect(*base, depth + 1, found);
      } else if (use.alias) {
        // An alias template may drop its arguments.
        const Declaration& alias = text_[*use.alias];
        const Span target{alias.names[0] + 2, alias.span.end - 1};
        if (t_[alias.names[0] + 1] == "="_w && is_single_name(target))
          TypeReader(text_, *use.alias).collect(target, depth + 1, found);
      } else {
        found.push_back(use);
        if (use.arguments.begin < use.arguments.end) collect(use.arguments, depth + 1, found);
      }
    }
  }

  // The classes that `span` names, outside brackets of any kind.
  std::vector<Use> classes(Span span) const {
    std::vector<Use> found;
    for (uint32_t at = span.begin; at < span.end;) {
      if (!is_identifier(t_[at]) && t_[at] != "::"_w) {
        at = t_.after(at);
        continue;
      }
      const Word before = t_[at - 1];
      const bool declarator = is_identifier(before) || is_builtin_type(before) || before == "&"_w ||
                              before == "&&"_w || before == "*"_w || before == ">"_w;
      Use use = name(at, span.end);
      // Otherwise it is part of an expression.
      const bool is_type = t_[at] != "("_w && t_[at] != "{"_w && t_[at] != "<operator>"_w;
      if ((!use.declarations.empty() || use.alias) && !declarator && is_type)
        found.push_back(std::move(use));
    }
    return found;
  }

  // Whether one of these template arguments is deduced: `T`, but not `Same<T>::type`.
  bool has_template_parameter(Span span) const {
    for (uint32_t at = span.begin; at < span.end; at = after_item(t_, at)) {
      const bool last = at + 1 == span.end || t_[at + 1] == ","_w || t_[at + 1] == "..."_w;
      if (last && t_[at - 1] != "::"_w && is_template_parameter(t_[at])) return true;
    }
    return false;
  }

 private:
  // The `B` of `enable_if_t<is_base_of_v<B, T>>`.
  std::optional<Span> required_base(const Use& use) const {
    auto [at, end] = use.arguments;
    if (at >= end || t_.spelling(at - 2) != "enable_if_t") return {};
    if (t_[at + 1] == "::"_w) at += 2;
    if (t_.spelling(at) != "is_base_of_v" || after_item(t_, at + 1) != end) return {};
    uint32_t comma = at += 2;
    while (comma < end && t_[comma] != ","_w) comma = after_item(t_, comma);
    return Span{at, comma};
  }

  bool is_single_name(Span span) const {
    for (uint32_t at = span.begin; at < span.end; at = after_item(t_, at)) {
      if (!is_identifier(t_[at]) && t_[at] != "::"_w && t_[at] != "<"_w) return false;
    }
    return true;
  }

  std::optional<uint32_t> sole_alias(Word word, const Spaces& spaces) const {
    std::optional<uint32_t> found;
    const auto& all = text_.named(word);
    const auto in_sight = [&](uint32_t other) { return contains(spaces, text_.space(other)); };
    const bool renamed = std::ranges::any_of(all, [&](uint32_t other) {
      return in_sight(other) && text_[other].kind == Kind::using_name;
    });
    for (const uint32_t other : all) {
      if ((!renamed && !in_sight(other)) || text_[other].kind == Kind::using_name) continue;
      // Repeated in one namespace, it must mean the same.
      if ((found && text_.space(*found) != text_.space(other)) || text_[other].kind != Kind::alias)
        return {};
      if (!found) found = other;
    }
    return found;
  }

  static bool heads_have(const Tokens& tokens, Span heads, Word word) {
    for (uint32_t at = heads.begin; at < heads.end; ++at) {
      const Word next = tokens[at + 1];
      const bool last = next == ","_w || next == ">"_w || next == "="_w;
      if (tokens[at] == word && last && tokens[at - 1] != "::"_w && tokens[at - 1] != "="_w)
        return true;
    }
    return false;
  }

  bool is_template_parameter(Word word) const {
    return is_identifier(word) && heads_have(t_, d_.heads, word);
  }

  // Within a class, a name may be a member's or a parameter's.
  bool may_be_hidden(Word word) const {
    if (d_.owner == Declaration::kNone) return false;
    const Declaration& owner = text_[d_.owner];
    return heads_have(t_, owner.heads, word) ||
           std::ranges::any_of(owner.member_types,
                               [&](const auto& type) { return type.name == word; });
  }

  // Moves `at` past a qualified name. Finds nothing unless that is surely a class.
  Use name(uint32_t& at, uint32_t end) const {
    const bool rooted = t_[at] == "::"_w;
    Spaces spaces = rooted ? text_.within(kGlobal) : text_.around(text_.space(index_));
    // After `decltype(x)`, it is a member.
    if (rooted && t_[at++ - 1] == ")"_w) spaces.clear();
    if (!rooted && (is_template_parameter(t_[at]) || may_be_hidden(t_[at]))) spaces.clear();
    std::vector<uint32_t> outer;
    while (true) {
      if (t_[at] == "template"_w) ++at;
      const Word word = t_[at++];
      Use use{.declarations = resolve(word, spaces)};
      if (t_[at] == "<"_w) {
        const uint32_t close = after_angles(t_, at).value_or(end);
        use.arguments = {at + 1, close - 1};
        at = close;
      }
      if (t_[at] != "::"_w || at >= end) {
        if (use.declarations.empty()) use.alias = sole_alias(word, spaces);
        return std::ranges::any_of(outer, [&](uint32_t i) { return has_class(i, word); })
                   ? Use{outer, true}
                   : use;
      }
      outer = use.arguments.empty() ? std::move(use.declarations) : std::vector<uint32_t>{};
      spaces = text_.enter(spaces, word);
      ++at;
    }
  }

  bool has_class(uint32_t owner, Word word) const {
    return std::ranges::any_of(text_[owner].member_types,
                               [&](const auto& type) { return type.name == word && !type.alias; });
  }

  std::vector<uint32_t> resolve(Word word, const Spaces& spaces) const {
    std::vector<uint32_t> found;
    if (!is_identifier(word)) return found;
    const auto& all = text_.named(word);
    bool renamed = false;
    for (const uint32_t other : all) {
      const Declaration& d = text_[other];
      if (!contains(spaces, text_.space(other)) || d.is_specialisation ||
          d.kind == Kind::instantiation || is_deduction_guide(t_, d)) {
        continue;
      }
      if (!declares_type(d, word) && !renames(d, word)) return {};
      renamed = renamed || d.kind != Kind::type;
      found.push_back(other);
    }
    if (!renamed) return found;
    found.clear();
    for (const uint32_t other : all) {
      const Declaration& d = text_[other];
      if (d.kind == Kind::alias && !renames(d, word)) return {};
      if (d.kind == Kind::type && !declares_type(d, word)) return {};
      if (d.kind == Kind::type && !d.is_specialisation) found.push_back(other);
    }
    return found;
  }

  // Not as an enumerator, which is as good as its number.
  bool declares_type(const Declaration& d, Word word) const {
    return d.kind == Kind::type && t_[d.names[0]] == word &&
           (d.body.empty() || d.names[0] < d.body.begin);
  }

  // `using a::B;` or `using B = a::B;`.
  bool renames(const Declaration& d, Word word) const {
    return d.kind == Kind::using_name ||
           (d.kind == Kind::alias && !d.is_template && t_[d.span.end - 2] == word &&
            t_[d.span.end - 3] == "::"_w);
  }

  const UnitText& text_;
  const Tokens& t_;
  uint32_t index_;
  const Declaration& d_;
};

bool converts_implicitly(const Tokens& tokens, const Declaration& member, Word class_name) {
  if (!member.is_special || tokens[member.names[0]] != class_name || member.parameters.empty())
    return false;
  for (uint32_t at = member.span.begin; at < member.names[0]; ++at) {
    if (tokens[at] == "explicit"_w && tokens[at + 1] != "("_w) return false;
  }
  const std::vector<Span> required = required_parameters(tokens, member);
  if (required.size() != 1) return required.empty();
  const uint32_t type = required[0].begin + (tokens[required[0].begin] == "const"_w ? 1 : 0);
  return tokens[type] != class_name || (tokens[type + 1] != "&"_w && tokens[type + 1] != "&&"_w);
}

// A template's specialisations and inherited constructors are not looked into.
bool is_convertible(const UnitText& text, uint32_t type) {
  const Tokens& tokens = text.tokens();
  const Word name = tokens[text[type].names[0]];
  const auto specialised = [&](uint32_t other) { return text[other].is_specialisation; };
  if (text[type].is_template && std::ranges::any_of(text.named(name), specialised)) return true;
  if (text[type].opaque_members) return true;
  for (uint32_t i = type + 1; i < text.size() && text[i].owner == type; ++i) {
    if (converts_implicitly(tokens, text[i], name)) return true;
  }
  return false;
}

std::vector<Span> argument_lists(const Tokens& tokens, const Declaration& d) {
  std::vector<Span> lists{d.arguments};
  // A member of a specialisation.
  for (uint32_t at = d.qualifier.begin; at < d.qualifier.end && lists.size() == 1; ++at) {
    if (tokens[at] == "<"_w) lists.push_back({at + 1, after_item(tokens, at) - 1});
  }
  return lists;
}

std::vector<NeededType> types_in(const TypeReader& reader, const std::vector<Span>& lists) {
  std::vector<TypeReader::Use> uses;
  for (const Span list : lists) reader.collect(list, 0, uses);
  std::vector<NeededType> needed;
  needed.reserve(uses.size());
  for (auto& use : uses) needed.push_back({std::move(use.declarations)});
  return needed;
}

std::vector<NeededType> types_of_parameters(const UnitText& text, uint32_t function) {
  const TypeReader reader(text, function);
  const Tokens& tokens = text.tokens();
  std::vector<NeededType> needed;
  Origin highest = Origin::system;
  // `x += {1, 2}` makes any class.
  const std::string symbol = text[function].is_special ? operator_name(tokens, text[function]) : "";
  const bool assigns = symbol.ends_with('=') &&
                       !is_one_of(symbol, {"operator==", "operator!=", "operator<=", "operator>="});
  for (const Span parameter : required_parameters(tokens, text[function])) {
    std::vector<TypeReader::Use> uses;
    reader.collect(parameter, 0, uses);
    if (uses.empty()) continue;
    const auto marked = [&](Word word) {
      uint32_t at = parameter.begin;
      while (at < parameter.end && tokens[at] != word) at = after_item(tokens, at);
      return at < parameter.end;
    };
    // Neither deduction nor a mutable reference allows a conversion. `nullptr` does convert.
    const auto written = reader.classes(parameter);
    const bool deduced = !written[0].alias && reader.has_template_parameter(written[0].arguments);
    const bool exact = deduced || (marked("&"_w) && !marked("const"_w));
    const auto converts = [&](uint32_t type) { return is_convertible(text, type); };
    const bool convertible =
        !exact && (marked("*"_w) || marked("["_w) || assigns || uses[0].nested ||
                   std::ranges::any_of(uses[0].declarations, converts));

    for (auto& use : uses) {
      highest = std::max(highest, text.origin(use.declarations[0]));
      needed.push_back({std::move(use.declarations), convertible, exact});
    }
  }
  for (NeededType& type : needed) {
    type.telling = text.origin(type.declarations[0]) >= std::min(highest, Origin::framework);
  }
  return needed;
}

}  // namespace

std::vector<NeededType> needed_types(const UnitText& text, uint32_t declaration, Part part) {
  if (part == Part::parameters) return types_of_parameters(text, declaration);
  const Declaration& d = text[declaration];
  return types_in(TypeReader(text, declaration),
                  part == Part::arguments ? argument_lists(text.tokens(), d)
                                          : std::vector<Span>{{d.heads.end, d.qualifier.begin}});
}

}  // namespace km

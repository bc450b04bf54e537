#include "cut/cxx_outline.hpp"

namespace km {
namespace {

using Kind = Declaration::Kind;
constexpr uint32_t kNone = Declaration::kNone;
constexpr int kDeepestNesting = 200;

// Thrown inside one declaration, which then becomes `unknown`.
struct Lost {};

class Outliner {
 public:
  explicit Outliner(const Tokens& tokens) : t_(tokens) {}

  std::vector<Declaration> run() {
    read_scope({0, t_.size()}, kNone);
    return std::move(all_);
  }

 private:
  // What is being read: its place in `all_`, and the class that it is a member of.
  struct Context {
    uint32_t index = 0;
    uint32_t outermost = kNone;
    Word class_name = 0;
    bool in_template = false;
  };

  uint32_t angles(uint32_t at) const {
    const auto end = after_angles(t_, at);
    if (!end) throw Lost{};
    return *end;
  }

  // Some pragmas belong to the declaration that follows them.
  bool stands_alone(uint32_t at) const {
    return t_[at] == "<pragma>"_w &&
           !has_any(t_.spelling(at), {"nv_exec_check_disable", "hd_warning_disable", "nv_abi",
                                      "omp declare simd", "acc routine"});
  }

  void read_scope(Span span, uint32_t scope) {
    for (uint32_t at = span.begin; at < span.end;) {
      if (!open_scope(at, scope)) at = read({.scope = scope}, at, {});
    }
  }

  bool open_scope(uint32_t& at, uint32_t scope) {
    Declaration d{.kind = Kind::scope, .scope = scope};
    uint32_t brace = at + (t_[at] == "inline"_w ? 1 : 0);
    if (t_[brace] == "namespace"_w) {
      for (; t_[brace] != "{"_w; brace = t_.after(brace)) {
        if (t_[brace] == "="_w || closes(t_[brace])) return false;
        if (is_identifier(t_[brace])) d.names.push_back(brace);
      }
    } else if (t_[at] == "extern"_w && t_[at + 1] == "<literal>"_w && t_[at + 2] == "{"_w) {
      brace = at + 2;
    } else {
      return false;
    }
    if (depth_ >= kDeepestNesting) return false;
    const uint32_t end = t_.after(brace);
    d.span = {at, brace + 1};
    d.body = {end - 1, end};
    all_.push_back(d);
    ++depth_;
    read_scope({brace + 1, end - 1}, static_cast<uint32_t>(all_.size() - 1));
    --depth_;
    at = end;
    return true;
  }

  // Returns the token after the declaration.
  uint32_t read(Declaration d, uint32_t at, Context context) {
    context.index = static_cast<uint32_t>(all_.size());
    all_.emplace_back();
    const int depth = depth_;
    try {
      d.span = {at, declaration(d, at, context)};
    } catch (const Lost&) {
      depth_ = depth;
      all_.resize(context.index + 1);
      d.kind = Kind::unknown;
      d.span = {at, probable_end(at)};
    }
    const uint32_t end = d.span.end;
    // In `int f(), x;` there is a data member too.
    if (context.outermost == kNone || (d.kind == Kind::function && d.names.size() == 1)) {
      all_[context.index] = std::move(d);
    } else {
      all_.erase(all_.begin() + context.index);
    }
    return end;
  }

  uint32_t probable_end(uint32_t at) const {
    if (closes(t_[at])) return at + 1;
    for (; !closes(t_[at]); at = t_.after(at)) {
      const Word next = t_[t_.after(at)];
      if (t_[at] == ";"_w) return at + 1;
      // A name may follow a class, but also begin the declaration after a function.
      if (t_[at] == "{"_w && next != ";"_w && next != ","_w && next != "{"_w &&
          (next == "template"_w || t_[at - 1] == ")"_w)) {
        return t_.after(at);
      }
    }
    return at;
  }

  uint32_t after_semicolon(uint32_t at) const {
    for (; t_[at] != ";"_w; at = t_.after(at)) {
      if (closes(t_[at])) throw Lost{};
    }
    return at + 1;
  }

  // Notes and passes attributes and their like.
  uint32_t decorations(Declaration& d, uint32_t at) const {
    while (true) {
      const Word word = t_[at];
      if (word == "<pragma>"_w || word == "__extension__"_w) {
        ++at;
      } else if (word == "["_w && t_[at + 1] == "["_w) {
        note_attributes(d, at + 1);
        at = t_.after(at);
      } else if (takes_group(word) && !is_typeof(word) && t_[at + 1] == "("_w) {
        if (word <= "__attribute"_w) note_attributes(d, at + 2);
        at = t_.after(at + 1);
      } else {
        return at;
      }
    }
  }

  void note_attributes(Declaration& d, uint32_t group) const {
    for (uint32_t at = group + 1; at + 1 < t_.after(group); at = t_.after(at)) {
      std::string_view name = t_.spelling(at);
      if (name.starts_with("__") && name.size() > 4) name = name.substr(2, name.size() - 4);
      d.is_kernel = d.is_kernel || name == "global";
      d.on_host = d.on_host || name == "host";
      d.on_device =
          d.on_device || is_one_of(name, {"global", "device", "constant", "managed", "shared"});
      d.is_forced = d.is_forced || is_one_of(name, {"used", "retain", "constructor", "destructor",
                                                    "alias", "ifunc", "section"});
    }
  }

  uint32_t after_constraint(uint32_t at) const {
    do {
      ++at;
      if (t_[at] == "requires"_w) {
        at = t_.after(t_[at + 1] == "("_w ? t_.after(at + 1) : at + 1);
      } else if (t_[at] == "("_w) {
        at = t_.after(at);
      } else {
        at = name(at).end;
        if (t_[at] == "("_w) at = t_.after(at);  // a built-in trait
      }
    } while (t_[at] == "&&"_w || t_[at] == "||"_w || t_[at] == "and"_w || t_[at] == "or"_w);
    return at;
  }

  struct Name {
    Span qualifier;
    uint32_t last = 0;
    Span arguments;
    bool special = false;
    uint32_t end = 0;
  };

  // `a::b<c>::d<e>`, a destructor or an operator.
  Name name(uint32_t at) const {
    Name found{.qualifier = {at, at}};
    if (t_[at] == "::"_w) ++at;
    while (true) {
      found.qualifier.end = at;
      if (t_[at] == "template"_w) ++at;
      if (t_[at] == "operator"_w) return operator_name(found, at);
      found.special = t_[at] == "~"_w;
      found.last = at += found.special ? 1 : 0;
      if (!is_identifier(t_[at])) throw Lost{};
      found.end = ++at;
      if (t_[at] == "<"_w) found.end = angles(at);
      found.arguments = found.end == at ? Span{} : Span{at + 1, found.end - 1};
      if (t_[found.end] != "::"_w) return found;
      at = found.end + 1;
    }
  }

  Name operator_name(Name found, uint32_t at) const {
    found.last = at++;
    found.special = true;
    found.arguments = {};
    if (t_[at] == "("_w) at = t_.after(at);
    while (t_[at] != "("_w && t_[at] != ";"_w) {
      if (closes(t_[at])) throw Lost{};
      at = t_[at] == "<"_w && is_identifier(t_[at - 1]) ? angles(at)
           : takes_group(t_[at])                        ? t_.after(at + 1)
                                                        : t_.after(at);
    }
    found.end = at;
    return found;
  }

  static void declare(Declaration& d, const Name& name) {
    if (d.names.empty()) {
      d.qualifier = name.qualifier;
      d.is_specialisation = d.is_specialisation || !name.arguments.empty();
      d.is_special = name.special;
    }
    d.names.push_back(name.last);
  }

  uint32_t declaration(Declaration& d, uint32_t at, const Context& context) {
    if (stands_alone(at)) {
      d.kind = Kind::pragma;
      return at + 1;
    }
    at = decorations(d, at);
    if (t_[at] == "extern"_w && t_[at + 1] == "template"_w) ++at;
    bool instantiation = false;
    d.heads = {at, at};
    while (t_[at] == "template"_w) {
      instantiation = t_[++at] != "<"_w;
      if (instantiation) break;
      const bool parameters = t_[at + 1] != ">"_w;
      d.is_template = d.is_template || parameters;
      d.is_specialisation = d.is_specialisation || !parameters;
      at = d.heads.end = angles(at);
      if (t_[at] == "requires"_w) at = after_constraint(at);
      at = decorations(d, at);
    }
    switch (t_[at]) {
      case "static_assert"_w:
      case "_Static_assert"_w:
      case ";"_w:
        // What only looked like decoration may be an `asm` declaration.
        d.kind = t_[at] == ";"_w && t_[at - 1] == ")"_w ? Kind::unknown : Kind::assertion;
        return after_semicolon(at);
      case "namespace"_w:
        d.kind = Kind::directive;
        d.names = {at + 1};
        return after_semicolon(at);
      case "using"_w:
      case "concept"_w:
        return using_declaration(d, at + 1);
      default:
        at = specifiers_and_declarators(d, at, context);
        if (instantiation) d.kind = Kind::instantiation;
        return at;
    }
  }

  uint32_t using_declaration(Declaration& d, uint32_t at) const {
    if (t_[at] == "namespace"_w) {
      d.kind = Kind::directive;
      return after_semicolon(at);
    }
    if (t_[at] == "typename"_w) ++at;
    const Name found = name(at);
    at = decorations(d, found.end);
    if (t_[at] != "="_w && t_[at] != ";"_w) throw Lost{};
    d.kind = t_[at] == "="_w ? Kind::alias : Kind::using_name;
    d.names = {found.last};
    if (d.kind == Kind::using_name) d.qualifier = found.qualifier;
    d.is_special =
        found.special || (d.owner != kNone && !found.qualifier.empty() && constructor(found, {}));
    return after_semicolon(at);
  }

  static bool note_specifier(Declaration& d, Word word) {
    d.is_virtual = d.is_virtual || word == "virtual"_w;
    d.is_friend = d.is_friend || word == "friend"_w;
    d.is_inline = d.is_inline || (word >= "inline"_w && word <= "__inline__"_w);
    d.is_static = d.is_static || word == "static"_w;
    d.is_constexpr = d.is_constexpr || word == "constexpr"_w || word == "consteval"_w;
    d.is_deduced = d.is_deduced || word == "auto"_w;
    if (word == "typedef"_w) d.kind = Kind::alias;
    return (word >= "explicit"_w && word < "final"_w && word != "operator"_w) || word == "*"_w ||
           word == "&"_w || word == "&&"_w || word == "<literal>"_w;
  }

  uint32_t specifiers_and_declarators(Declaration& d, uint32_t at, const Context& context) {
    std::optional<Name> last;
    bool typed = false;  // the next name is what is declared
    while (true) {
      at = decorations(d, at);
      const Word word = t_[at];
      if (is_typeof(word)) {
        d.is_deduced = d.is_deduced || t_[at + 2] == "auto"_w;
        at = t_.after(at + 1);
        if (t_[at] == "::"_w) at = name(at).end;
        typed = true;
      } else if (word == "class"_w || word == "struct"_w || word == "union"_w || word == "enum"_w) {
        at = type(d, at, context);
        if (t_[at] == ";"_w) return at + 1;
        typed = true;
      } else if (note_specifier(d, word)) {
        typed = typed || is_builtin_type(word);
        ++at;
      } else if (is_identifier(word) || word == "::"_w || word == "~"_w || word == "operator"_w) {
        last = name(at);
        at = decorations(d, last->end);
        const bool constructs = constructor(*last, context) && t_[at] == "("_w;
        d.is_constructor = constructs && !last->special;
        last->special = last->special || constructs;
        if (typed || last->special || is_deduction_guide(at)) return declarators(d, *last, at);
        typed = true;
      } else if (word == "("_w && typed) {
        return nested_declarator(d, at);
      } else {
        throw Lost{};
      }
    }
  }

  bool is_deduction_guide(uint32_t at) const {
    return t_[at] == "("_w && t_[t_.after(at)] == "->"_w;
  }

  bool constructor(const Name& name, const Context& context) const {
    if (name.qualifier.empty()) return t_[name.last] == context.class_name;
    for (uint32_t at = name.qualifier.begin; at < name.qualifier.end; at = after_item(t_, at)) {
      if (t_[at] == t_[name.last]) return true;
    }
    return false;
  }

  // `(*name)(int)`. Anything but a typedef or a plain pointer may be a function in disguise.
  uint32_t nested_declarator(Declaration& d, uint32_t at) const {
    const uint32_t inner = t_.after(at) - 2;
    if (!is_identifier(t_[inner]) || (d.kind != Kind::alias && t_[inner - 1] != "*"_w))
      throw Lost{};
    if (d.kind != Kind::alias) d.kind = Kind::variable;
    d.names.push_back(inner);
    return further_declarators(d, at);
  }

  uint32_t declarators(Declaration& d, const Name& first, uint32_t at) const {
    const bool plain = d.kind == Kind::unknown;
    declare(d, first);
    // In `float _Complex x;`, that was a keyword which is not known here.
    if (!opens_group(t_[at]) && t_[at] != "="_w && t_[at] != ","_w && t_[at] != ";"_w &&
        t_[at] != ":"_w)
      throw Lost{};
    // No parameter begins with these.
    const Word inner = t_[at + 1];
    const bool initialises = ends_declarator(t_[t_.after(at)]) &&
                             (inner == "<literal>"_w || inner == "<operator>"_w || inner == "&"_w ||
                              inner == "{"_w || inner == "sizeof"_w);
    if (t_[at] == "("_w && plain && !initialises) {
      d.kind = Kind::function;
      d.is_template = d.is_template || t_.holds({at, t_.after(at)}, "auto"_w);
      if (t_[first.last] == "operator"_w)
        d.is_deduced = d.is_deduced || t_.holds({first.last, at}, "auto"_w);
      return function(d, t_.after(at));
    }
    if (d.kind != Kind::alias) d.kind = Kind::variable;
    return further_declarators(d, at);
  }

  static bool ends_declarator(Word word) {
    return word == "="_w || word == "{"_w || word == ";"_w || word == ","_w || word == "<end>"_w;
  }

  uint32_t further_declarators(Declaration& d, uint32_t at) const {
    bool initialiser = false;
    for (; t_[at] != ";"_w; at = t_.after(at)) {
      const Word next = t_[t_.after(at)];
      initialiser = initialiser || t_[at] == "="_w;
      // That was a function's body, and here begins another declaration.
      if (closes(t_[at]) || (t_[at] == "{"_w && !initialiser && next != ";"_w && next != ","_w))
        throw Lost{};
      if (t_[at] == "__attribute__"_w) note_attributes(d, at + 2);
      if (t_[at] != ","_w) continue;
      // The next declarator's name is among these. To take too many does no harm.
      for (uint32_t name = at + 1; !ends_declarator(t_[name]); ++name) {
        if (is_identifier(t_[name])) d.names.push_back(name);
      }
    }
    return at + 1;
  }

  // From after the parameters.
  uint32_t function(Declaration& d, uint32_t at) const {
    bool returns = false;
    while (true) {
      at = decorations(d, at);
      const Word word = t_[at];
      if (word == ";"_w || word == ","_w || word == "="_w) return further_declarators(d, at);
      if (word == "{"_w || word == ":"_w || word == "try"_w) return function_body(d, at);
      if (closes(word)) throw Lost{};
      d.is_virtual = d.is_virtual || word == "override"_w || word == "final"_w;
      // As in `unsigned _BitInt(7) x;`.
      if (word > "override"_w && !returns) throw Lost{};
      returns = returns || word == "->"_w;
      if (word == "->"_w) d.is_deduced = false;
      d.is_deduced =
          d.is_deduced || word == "auto"_w || (is_typeof(word) && t_[at + 2] == "auto"_w);
      at = word == "requires"_w ? after_constraint(at) : word == "<"_w ? angles(at) : t_.after(at);
    }
  }

  uint32_t function_body(Declaration& d, uint32_t at) const {
    d.body.begin = at;
    // In `: a{1}, b(2) {`, only a member's brace follows a name.
    while (t_[at] != "{"_w ||
           (at != d.body.begin && (is_identifier(t_[at - 1]) || t_[at - 1] == ">"_w))) {
      if (t_[at] == ";"_w || closes(t_[at])) throw Lost{};
      at = t_.after(at);
    }
    at = t_.after(at);
    while (t_[at] == "catch"_w) at = t_.after(t_.after(at + 1));
    return d.body.end = at;
  }

  // From `class` or its like. Returns the token after the name or the definition.
  uint32_t type(Declaration& d, uint32_t at, const Context& context) {
    const bool enumeration = t_[at++] == "enum"_w;
    const bool scoped = enumeration && (t_[at] == "class"_w || t_[at] == "struct"_w);
    at = decorations(d, at + (scoped ? 1 : 0));
    std::optional<Name> named;
    if (is_identifier(t_[at]) || t_[at] == "::"_w) at = (named = name(at))->end;
    if (t_[at] == "final"_w) ++at;
    if (t_[at] != ":"_w && t_[at] != "{"_w && t_[at] != ";"_w) {
      // `typedef struct a* b` may be all that declares `a`.
      if (named && d.kind == Kind::alias) declare(d, *named);
      return at;
    }
    if (named) declare(d, *named);
    if (d.kind != Kind::alias) d.kind = Kind::type;
    while (t_[at] != "{"_w && t_[at] != ";"_w) {
      if (closes(t_[at])) throw Lost{};
      at = t_[at] == "<"_w ? angles(at) : t_.after(at);
    }
    if (t_[at] == ";"_w) return at;
    d.body = {at, t_.after(at)};
    if (!enumeration) {
      if (!named && t_[d.body.end] == ";"_w) throw Lost{};  // its members are the scope's
      members(d, {context.index, context.outermost == kNone ? context.index : context.outermost,
                  named ? t_[named->last] : 0, d.is_template});
    } else if (!scoped) {
      for (uint32_t item = at; item < d.body.end; item = item == at ? at + 1 : t_.after(item)) {
        if ((item == at || t_[item] == ","_w) && is_identifier(t_[item + 1]))
          d.names.push_back(item + 1);
      }
    }
    return decorations(d, d.body.end);
  }

  void members(const Declaration& d, const Context& context) {
    if (++depth_ > kDeepestNesting) throw Lost{};
    for (uint32_t at = d.body.begin + 1; at + 1 < d.body.end;) {
      const bool access = t_[at] >= "private"_w && t_[at] <= "public"_w;
      at = access ? at + 2
                  : read({.scope = d.scope,
                          .owner = context.outermost,
                          .is_template = context.in_template},
                         at, context);
    }
    --depth_;
  }

  const Tokens& t_;

  std::vector<Declaration> all_;
  int depth_ = 0;
};

}  // namespace

std::vector<Declaration> outline(const Tokens& tokens) { return Outliner(tokens).run(); }

}  // namespace km

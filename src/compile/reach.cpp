#include "compile/reach.hpp"

#include <utility>

namespace km {
namespace {

using Kind = Declaration::Kind;
constexpr uint32_t kNone = Declaration::kNone;

// Whether every type in it may be incomplete.
bool only_names_types(const Tokens& tokens, const Declaration& d) {
  for (uint32_t at = d.span.begin; at < d.span.end; ++at) {
    const Word word = tokens[at];
    if ((word == "::"_w && tokens[at - 1] == ">"_w) || word == "{"_w || word == "sizeof"_w ||
        word == "typename"_w || (takes_group(word) && word > "__declspec"_w && word < "asm"_w) ||
        (word == "="_w && at > d.parameters.begin && at < d.parameters.end)) {
      return false;
    }
  }
  return !d.is_template;
}

// `f(a, b)`, with no argument in braces.
bool is_plain_call(const Tokens& tokens, uint32_t name, Origin origin) {
  // `using std::swap;` in a function, for the call that follows.
  if (origin != Origin::project && tokens[name + 1] == ";"_w &&
      (tokens[name - 3] == "using"_w || tokens[name - 4] == "using"_w))
    return true;
  // Template arguments can make a parameter convertible, though not in `get<0>(x)`.
  if (tokens[name + 1] == "<"_w && tokens.spelling(name) == "get")
    name = after_item(tokens, name + 1) - 1;
  if (tokens[name + 1] != "("_w) return false;
  for (uint32_t at = name + 2; at < tokens.after(name + 1); at = tokens.after(at)) {
    if (tokens[at] == "{"_w && (tokens[at - 1] == "("_w || tokens[at - 1] == ","_w)) return false;
  }
  return true;
}

// `Foo name` or `Foo& name =`, which no expression looks like.
bool declares_variable(const Tokens& tokens, const Declaration& d, uint32_t at) {
  const auto ends_type = [](Word word) { return is_identifier(word) || is_builtin_type(word); };
  const Word before = tokens[at - 1];
  const Word next = tokens[at + 1];
  if (next != "="_w && next != ","_w && next != ")"_w && next != ";"_w && next != ":"_w)
    return false;
  if (ends_type(before)) return true;
  const bool marked = before == "&"_w || before == "*"_w || before == "&&"_w;
  if (before != ">"_w && !(marked && (ends_type(tokens[at - 2]) || tokens[at - 2] == ">"_w)))
    return false;
  if (next == "="_w) return true;
  if (at < d.parameters.begin || at >= d.parameters.end) return false;
  uint32_t start = d.parameters.begin;
  bool in_default = false;
  for (; start < at; start = tokens.after(start)) {
    in_default = (in_default || tokens[start] == "="_w) && tokens[start] != ","_w;
  }
  return start == at && !in_default;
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

// The `ms` of `10ms`, or the `sv` of `"a"sv`.
std::string_view literal_suffix(const Tokens& tokens, uint32_t at) {
  const std::string_view text = tokens.spelling(at);
  if (text.back() == '"' || text.back() == '\'')
    return is_identifier(tokens[at + 1]) ? tokens.spelling(at + 1) : "";
  const bool hex = starts_with_any(text, {"0x", "0X"});
  const size_t end =
      text.find_first_not_of(hex ? "0123456789abcdefABCDEFxXpP.'" : "0123456789eEbB.'");
  return end == std::string_view::npos ? "" : text.substr(end);
}

bool is_literal_operator(const Tokens& tokens, const Declaration& d) {
  return d.is_special && tokens[d.names[0] + 1] == "<literal>"_w;
}

bool specialises(const Declaration& d) {
  return d.is_specialisation || d.kind == Kind::instantiation;
}

bool is_internal(const UnitText& text, const Declaration& d) {
  bool internal = d.is_static;
  for (uint32_t scope = d.scope; scope != Declaration::kNone;) {
    internal = internal || text.declarations()[scope].is_static;
    scope = text.declarations()[scope].scope;
  }
  return internal;
}

}  // namespace

bool acts_unused(const UnitText& text, const Declaration& d) {
  if (d.owner != Declaration::kNone) return false;
  if (d.is_forced) return true;
  switch (d.kind) {
    case Kind::unknown:
      return true;
    case Kind::instantiation:
      return !d.is_extern;
    case Kind::variable:
      return !d.is_template && !d.is_extern && (!d.is_constexpr || d.on_device);
    case Kind::function:
      return !d.is_template && !d.body.empty() &&
             (d.is_kernel || !(d.is_inline || d.is_constexpr || is_internal(text, d)));
    default:
      return false;
  }
}

Span device_body(const Tokens& tokens, const Declaration& d) {
  const bool opaque = d.kind == Kind::function && d.on_device && !d.is_constexpr && !d.is_deduced;
  return opaque && !tokens.holds(d.body, "<<<"_w) ? d.body : Span{};
}

// One pass over the tokens of a kept declaration.
struct Reach::Scan {
  uint32_t index = 0;
  Origin origin = Origin::system;
  bool in_class = false;
  bool on_device = false;
  bool in_directive = false;
  bool outline_only = false;
  Spaces around;
  bool local_directives = false;
  std::map<Word, Spaces> local_aliases;
  std::vector<uint32_t> groups;     // the open brackets
  std::map<Word, uint32_t> locals;  // variables, each with a token up to which it hides functions
  Spaces qualified;                 // where the name after the last `::` is looked for
  std::vector<uint32_t> classes;    // if not empty, that name is a member of one of these
  bool maybe_class = false;         // whether that name may also be a member
};

Reach::Reach(const UnitText& text, Purpose purpose)
    : text_(text),
      tokens_(text.tokens()),
      purpose_(purpose),
      states_(text.size()),
      names_(tokens_.word_count()),
      spaces_in_use_(text.space_count()),
      spaces_in_directives_(text.space_count()),
      spaces_with_types_(text.space_count()),
      waiting_for_space_(text.space_count()) {
  for (uint32_t i = 0; i < text.size(); ++i) register_triggers(i);
  use_space(kGlobal);
  // The language calls these by itself: for loops, structured bindings and coroutines.
  for (const char* name :
       {"begin", "end", "get", "await_ready", "await_suspend", "await_resume", "await_transform",
        "get_return_object", "get_return_object_on_allocation_failure", "initial_suspend",
        "final_suspend", "unhandled_exception", "return_value", "return_void", "yield_value"}) {
    const Word word = tokens_.find(name);
    use_member(word, Origin::project);
    names_[word].called_from = static_cast<int>(Origin::system);
    wake(word);
  }
  // And it knows these classes.
  const Scan language{.index = kNone, .origin = Origin::project};
  standard_ = text.enter({kGlobal}, tokens_.find("std"));
  standard_.push_back(kGlobal);
  for (const char* name : {"initializer_list", "type_info", "tuple_size", "tuple_element",
                           "strong_ordering", "weak_ordering", "partial_ordering", "align_val_t",
                           "nothrow_t", "destroying_delete_t", "coroutine_traits"}) {
    look_up(language, standard_, tokens_.find(name));
  }
}

void Reach::register_triggers(uint32_t index) {
  const Declaration& d = text_.declarations()[index];
  if (d.kind == Kind::scope) return;
  if (d.kind == Kind::directive && !d.names.empty())
    names_[tokens_[d.names[0]]].aliases.push_back(index);
  for (const uint32_t name : d.names) {
    // A special member waits for its class alone.
    if (d.owner == kNone || !d.is_special) names_[tokens_[name]].waiting.push_back(index);
  }
  if (d.owner != kNone && !d.is_special) names_[tokens_[d.names[0]]].members.push_back(index);
  if (const Word word = text_.class_of(index); word != 0) names_[word].waiting.push_back(index);
  if (d.owner == kNone && (d.kind == Kind::function || d.kind == Kind::directive || d.is_special))
    waiting_for_space_[text_.space(index)].push_back(index);
}

void Reach::keep(uint32_t declaration) {
  State& state = states_[declaration];
  if (state.kept) return;
  state.kept = true;
  state.cause = scanning_ == kNone ? declaration : scanning_;
  unscanned_.push_back(declaration);
}

void Reach::finish() {
  do {
    // Breadth first, so that a chain of causes is short.
    for (size_t next = 0; next < unscanned_.size() || !unconsidered_.empty();) {
      if (unconsidered_.empty()) {
        scan(scanning_ = unscanned_[next++]);
        continue;
      }
      const uint32_t index = unconsidered_.back();
      unconsidered_.pop_back();
      if (!kept(index) && wanted(index)) keep(index);
      const Declaration& d = text_.declarations()[index];
      // Nothing calls it by name, so it is there only to hold its place in the table.
      if (!kept(index) && d.is_virtual && d.owner != kNone && kept(d.owner)) outline(index);
    }
    unscanned_.clear();
    scanning_ = kNone;
  } while (keep_a_candidate());
}

void Reach::outline(uint32_t index) {
  const Declaration& d = text_.declarations()[index];
  const bool declares_class =
      d.kind == Kind::type && !specialises(d) && (d.head_end != 0 || d.body.empty());
  const bool names_types =
      (d.kind == Kind::alias || d.kind == Kind::using_name || d.owner != kNone) &&
      only_names_types(tokens_, d);
  if (d.is_template || !(declares_class || names_types)) {
    // All its other declarations follow from its own name.
    return keep(index);
  }
  if (!std::exchange(states_[index].outlined, true)) unscanned_.push_back(index);
}

void Reach::consider(uint32_t index) {
  if (!kept(index)) unconsidered_.push_back(index);
}

void Reach::wake(Word word) {
  for (const uint32_t index : names_[word].waiting) consider(index);
}

void Reach::use_space(Space space) {
  for (; !spaces_in_use_[space]; space = text_.parent(space)) {
    spaces_in_use_[space] = true;
    for (const uint32_t index : waiting_for_space_[space]) consider(index);
  }
}

void Reach::use_as_scope(const Spaces& spaces, Word word) {
  for (const uint32_t alias : names_[word].aliases) {
    if (!contains(spaces, text_.space(alias))) continue;
    states_[alias].found = Found::named;
    consider(alias);
  }
}

void Reach::use_member(Word word, Origin up_to, int arguments) {
  auto& most = names_[word].member_arguments;
  if (most[static_cast<size_t>(up_to)] >= arguments) return;
  for (size_t origin = 0; origin <= static_cast<size_t>(up_to); ++origin)
    most[origin] = std::max(most[origin], arguments);
  wake(word);
}

void Reach::note_names(uint32_t index) {
  const auto& all = text_.declarations();
  const Declaration& d = all[index];
  const bool member = d.owner != kNone || text_.class_of(index) != 0;
  if (const Space space = text_.space(index);
      d.kind != Kind::function &&
      (!d.body.empty() || d.kind == Kind::type || d.kind == Kind::unknown) &&
      !spaces_with_types_[space]) {
    spaces_with_types_[space] = true;
    for (const uint32_t waiting : waiting_for_space_[space]) consider(waiting);
  }
  for (const uint32_t at : d.names) {
    Name& name = names_[tokens_[at]];
    if (d.kind == Kind::instantiation && !d.is_extern && d.parameters.empty() &&
        !std::exchange(name.whole, true)) {
      for (uint32_t other = 0; other < text_.size(); ++other) {
        if (all[other].owner != kNone || text_.class_of(other) != 0) consider(other);
      }
    }
    if (member || specialises(d) || d.is_special) continue;
    const bool framework = d.kind == Kind::function && text_.origin(index) >= Origin::framework;
    if (!name.declared || d.kind != Kind::function || (framework && !name.framework_function))
      wake(tokens_[at]);
    name.declared = true;
    name.framework_function = name.framework_function || framework;
  }
}

void Reach::scan(uint32_t index) {
  const auto& all = text_.declarations();
  const Declaration& d = all[index];
  use_space(text_.space(index));
  if (d.owner != kNone) keep(d.owner);
  if (d.owner != kNone && !d.is_special) {
    Name& name = names_[tokens_[d.names[0]]];
    if (d.body.empty() || (d.is_virtual && !name.is_virtual)) wake(tokens_[d.names[0]]);
    name.is_virtual = name.is_virtual || d.is_virtual;
  }
  if (kept(index)) note_names(index);
  if (!kept(index) && d.kind == Kind::type) return;
  const bool member = d.owner != kNone || text_.class_of(index) != 0;

  Scan scan{.index = index,
            .origin = text_.origin(index),
            .in_class = member || d.kind == Kind::unknown,
            .on_device = purpose_ == Purpose::device_code && d.on_device,
            .outline_only = !kept(index),
            .around = text_.around(text_.space(index))};
  if (d.scope != kNone && text_.space(d.scope) != text_.space(index)) {
    append_new(scan.around, text_.around(text_.space(d.scope)));
    scan.local_directives = true;
  }
  uint32_t from = d.span.begin;
  for (uint32_t inner = index + 1; inner < text_.size() && all[inner].owner == index; ++inner) {
    scan_tokens(scan, {from, all[inner].span.begin});
    from = all[inner].span.end;
    consider(inner);
  }
  if (const Span ignored = purpose_ == Purpose::launches ? device_body(tokens_, d) : Span{};
      !ignored.empty()) {
    scan_tokens(scan, {from, ignored.begin});
    from = ignored.end;
  }
  scan_tokens(scan, {from, d.span.end});
}

void Reach::scan_tokens(Scan& scan, Span span) {
  const Declaration& d = text_.declarations()[scan.index];
  // A function does not need its own overloads.
  const bool own_name_counts = d.kind != Kind::function || specialises(d);
  for (uint32_t at = span.begin; at < span.end; ++at) {
    const Word word = tokens_[at];
    if (opens_group(word)) {
      scan.groups.push_back(at);
    } else if (opens_group(word - 1)) {
      if (!scan.groups.empty()) scan.groups.pop_back();
    } else if (is_identifier(word)) {
      const bool enumerator =
          d.is_enumeration && at > d.body.begin &&
          (tokens_[at - 1] == ","_w || at == d.body.begin + 1) &&
          (tokens_[at + 1] == ","_w || tokens_[at + 1] == "="_w || tokens_[at + 1] == "}"_w);
      if (!enumerator && (own_name_counts || at != d.names[0])) scan_name(scan, at);
    } else if (word == "::"_w && !is_identifier(tokens_[at - 1])) {
      scan.qualified = text_.within(kGlobal);
      scan.classes.clear();
      scan.maybe_class = tokens_[at - 1] == ">"_w || tokens_[at - 1] == ")"_w;
    } else if (word == "__attribute__"_w && d.is_kernel && purpose_ == Purpose::launches) {
      at = tokens_.after(at + 1) - 1;  // launch bounds
    } else if (word == "<literal>"_w) {
      if (const auto suffix = literal_suffix(tokens_, at); !suffix.empty())
        suffixes_.insert(suffix);
    } else if (word == "namespace"_w) {
      scan_directive(scan, at);
    } else if (word == "class"_w || word == "struct"_w) {
      scan.in_class = scan.in_class || at >= d.heads.end;
      if (tokens_[at - 1] == "friend"_w) at = scan_friend(scan, at);
    } else if (word == "<pragma>"_w && !has(tokens_.spelling(at), "diag")) {
      scan_pragma(scan, at);
    }
  }
}

// `friend class a;` needs no `a`, and `friend class a::b;` no definition. Returns the last token
// that it has dealt with.
uint32_t Reach::scan_friend(Scan& scan, uint32_t at) {
  if (tokens_[at + 2] == ";"_w) return at + 2;
  uint32_t end = at + 1;
  while (is_identifier(tokens_[end]) || tokens_[end] == "::"_w) ++end;
  if (tokens_[end] != ";"_w || scan.outline_only) return at;
  scan.outline_only = true;
  scan_tokens(scan, {at + 1, end});
  scan.outline_only = false;
  return end;
}

void Reach::scan_directive(Scan& scan, uint32_t at) {
  const bool alias = tokens_[at + 2] == "="_w;
  const Spaces targets = text_.enter_path(scan.around, at + (alias ? 3 : 1));
  for (const Space target : targets) {
    use_space(target);
    spaces_in_directives_[target] = true;
  }
  scan.in_directive = true;
  append_new(alias ? scan.local_aliases[tokens_[at + 1]] : scan.around, targets);
  scan.local_directives = true;
}

// Such as `#pragma unroll kSteps` or `#pragma omp parallel num_threads(count())`.

void Reach::scan_pragma(const Scan& scan, uint32_t at) {
  std::string words(tokens_.spelling(at));
  std::ranges::replace_if(words, [](char c) { return !is_word_char(c); }, ' ');
  const Strings parts = split(words, " ");
  for (size_t i = 2; i < parts.size(); ++i) {
    const Word word = tokens_.find(parts[i]);
    if (!is_identifier(word)) continue;
    use_member(word, scan.origin);
    for (const uint32_t other : text_.named(word)) {
      if (text_.origin(other) <= scan.origin) look_up(scan, {text_.space(other)}, word);
    }
  }
}

void Reach::scan_member(const Scan& scan, uint32_t at, uint32_t lead) {
  const Word word = tokens_[at];
  const Word next = tokens_[at + 1];
  Name& name = names_[word];
  const bool qualified = tokens_[lead] == "::"_w;
  const bool selected = tokens_[lead] == "."_w || tokens_[lead] == "->"_w;
  const bool called = next == "("_w || next == "<"_w || (next == ")"_w && tokens_[at + 2] == "("_w);
  if (qualified ? !scan.qualified.empty() && !scan.maybe_class : !selected && !scan.in_class)
    return;
  if (!called && !qualified) {
    if (name.static_up_to >= static_cast<int>(scan.origin)) return;
    name.static_up_to = static_cast<int>(scan.origin);
    return wake(word);
  }
  const int arguments = most_arguments(tokens_, at);
  if (!qualified && !selected) return use_member(word, scan.origin, arguments);
  // Templates reach the members of any class that they are given.
  use_member(word, scan.origin >= Origin::framework ? Origin::project : Origin::toolkit, arguments);
  if (name.arguments_by_chance >= arguments) return;
  name.arguments_by_chance = arguments;
  wake(word);
}

// Parameters and variables are often called `size` or `index`, as functions are.
bool Reach::is_local(Scan& scan, uint32_t at) const {
  const Word word = tokens_[at];
  const auto& candidates = text_.named(word);
  const auto callable = [&](uint32_t other) {
    return text_.declarations()[other].kind == Kind::function;
  };
  if (candidates.empty() || tokens_[at + 1] == "("_w || !std::ranges::any_of(candidates, callable))
    return false;
  const Declaration& d = text_.declarations()[scan.index];
  if (!scan.groups.empty() && declares_variable(tokens_, d, at)) {
    const uint32_t group = scan.groups.back();
    const uint32_t end = tokens_.after(group);
    scan.locals[word] = std::max(
        scan.locals[word], group + 1 == d.parameters.begin                    ? d.span.end
                           : tokens_[group] == "("_w && tokens_[end] == "{"_w ? tokens_.after(end)
                                                                              : end);
  }
  const auto local = scan.locals.find(word);
  return local != scan.locals.end() && at < local->second;
}

// A member hides the functions around its class, and those of its arguments' namespaces.
bool Reach::is_own_member(const Scan& scan, Word word) const {
  const auto& all = text_.declarations();
  const Declaration& d = all[scan.index];
  // `using std::swap;` in the body would hide the member in turn.
  return d.owner != kNone &&
         std::ranges::any_of(names_[word].members,
                             [&](uint32_t other) { return all[other].home == d.home; }) &&
         !tokens_.holds(d.body, "using"_w);
}

// The declarations of a name, if it is that of a class whose members are all its own.
std::vector<uint32_t> Reach::plain_classes(const Spaces& spaces, Word word) const {
  std::vector<uint32_t> classes;
  for (const uint32_t other : text_.named(word)) {
    const Declaration& d = text_.declarations()[other];
    if (!contains(spaces, text_.space(other)) || d.kind == Kind::function) continue;
    if (d.kind != Kind::type || d.is_template || d.has_bases || d.opaque_members) return {};
    classes.push_back(other);
  }
  return classes;
}

// Every operator of Torch has a class with a member `call`, as have many larger things.
void Reach::use_own_member(const std::vector<uint32_t>& classes, Word word) {
  for (const uint32_t member : names_[word].members) {
    if (contains(classes, text_.declarations()[member].owner)) keep(member);
  }
}

void Reach::scan_name(Scan& scan, uint32_t at) {
  const Word word = tokens_[at];
  const Word next = tokens_[at + 1];
  const uint32_t lead = at - (tokens_[at - 1] == "template"_w || tokens_[at - 1] == "~"_w ? 2 : 1);
  const bool selected = tokens_[lead] == "."_w || tokens_[lead] == "->"_w;
  const bool qualified = tokens_[lead] == "::"_w;
  const bool declared = is_identifier(tokens_[lead]) || is_builtin_type(tokens_[lead]);
  if (!selected && !qualified && next != "::"_w && is_local(scan, at)) return;
  if (qualified && !scan.classes.empty() && next != "::"_w)
    return use_own_member(scan.classes, word);
  if (!scan.outline_only) scan_member(scan, at, lead);
  if (!selected && !qualified && next == "("_w && is_own_member(scan, word)) return;
  if (!selected && !qualified && (next == "("_w || next == "<"_w) && !declared &&
      names_[word].called_from < static_cast<int>(scan.origin)) {
    names_[word].called_from = static_cast<int>(scan.origin);
    wake(word);
  }
  // `->` may also begin a return type, which follows a `)` or its qualifiers.
  const bool after_value = tokens_[lead] == "."_w || is_identifier(tokens_[lead - 1]);
  if (selected && (after_value || next == "("_w) && next != "::"_w && lead + 1 == at) return;

  const Declaration& d = text_.declarations()[scan.index];
  // Its own name needs only its other declarations.
  if (!qualified && d.kind != Kind::instantiation && d.kind != Kind::directive &&
      d.kind != Kind::unknown && !d.names.empty() && at == d.names[0])
    return look_up(scan, {text_.space(scan.index)}, word, Found::called);

  const Spaces& spaces = qualified ? scan.qualified : scan.around;
  if (!text_.named(word).empty()) {
    // A using-declaration passes on the manner in which it was found.
    const bool passes_on = d.kind == Kind::using_name && at == d.names[0];
    const Found own = states_[scan.index].found;
    const bool called = passes_on ? own == Found::called || own == Found::by_chance
                                  : is_plain_call(tokens_, at, scan.origin);
    const Found how = called ? Found::called : Found::named;
    const bool as_scope = next == "::"_w;
    const unsigned manner = static_cast<unsigned>(scan.origin) << 3U |
                            unsigned{scan.on_device} << 2U | unsigned{how == Found::called} << 1U |
                            unsigned{as_scope};
    const uint64_t key = uint64_t{word} << 32U | text_.space(scan.index) << 5U | manner;
    if (qualified || scan.local_directives || scan.outline_only || looked_up_.insert(key).second)
      look_up(scan, spaces, word, how, as_scope);
    if (called && (qualified || next == "<"_w)) {
      for (const uint32_t other : text_.named(word)) {
        if (contains(spaces, text_.space(other))) states_[other].name_needed = true;
      }
    }
  }
  if (next != "::"_w && !std::exchange(scan.in_directive, scan.in_directive && next != ";"_w))
    return;
  use_as_scope(spaces, word);
  const bool in_class_path = scan.maybe_class;
  scan.maybe_class = std::ranges::any_of(text_.named(word), [&](uint32_t other) {
    return text_.declarations()[other].kind != Kind::function &&
           contains(spaces, text_.space(other));
  });
  Spaces inner = text_.enter(spaces, word);
  // Only in a qualified path is the name sure not to be a template parameter or a member.
  scan.classes = qualified && inner.empty() && !in_class_path ? plain_classes(spaces, word)
                                                              : std::vector<uint32_t>{};
  if (const auto alias = scan.local_aliases.find(word); alias != scan.local_aliases.end())
    append_new(inner, alias->second);
  for (const Space space : inner) use_space(space);
  scan.qualified = std::move(inner);
}

void Reach::look_up(const Scan& scan, const Spaces& spaces, Word word, Found how, bool as_scope) {
  for (const uint32_t other : text_.named(word)) {
    State& state = states_[other];
    const Declaration& d = text_.declarations()[other];
    const bool passes_on = d.kind == Kind::using_name && state.found != Found::no;
    if ((state.kept && !passes_on) || !contains(spaces, text_.space(other))) continue;
    if (as_scope && d.kind == Kind::function) continue;
    if (scan.outline_only && !as_scope) {
      // A parameter's name may equal a function's.
      const bool repeats = d.kind == Kind::type && !d.is_enumeration && !d.is_template &&
                           std::ranges::any_of(text_.named(word), [&](uint32_t earlier) {
                             return earlier < other && (outlined(earlier) || kept(earlier)) &&
                                    text_.declarations()[earlier].kind == Kind::type &&
                                    text_.space(earlier) == text_.space(other);
                           });
      if (d.kind != Kind::function && !specialises(d) && !repeats) outline(other);
      continue;
    }
    const bool callable = d.kind == Kind::function || d.kind == Kind::using_name;
    const bool above =
        text_.origin(other) >= Origin::framework && text_.origin(other) > scan.origin;
    // Only an overload can matter to a library that was written without knowing of it.
    if (above && !callable && scan.origin < Origin::framework) continue;
    const bool host_only = d.kind == Kind::function && !d.on_device && !d.is_constexpr &&
                           text_.origin(other) >= Origin::framework;
    const Found found = (above && callable) || (scan.on_device && host_only) ? Found::by_chance
                        : callable                                           ? how
                                                                             : Found::named;
    if (found <= state.found) continue;
    state.found = found;
    consider(other);
    if (state.kept) unscanned_.push_back(other);
  }
}

// For `using a::operator==;`.
bool Reach::names_kept_operator(uint32_t index) const {
  const Declaration& d = text_.declarations()[index];
  const auto symbol = [&](const Declaration& of) {
    const uint32_t end = of.kind == Kind::function ? of.parameters.begin - 1 : of.span.end - 1;
    std::string text;
    for (uint32_t at = of.names[0]; at < end; ++at) text += tokens_.spelling(at);
    return text;
  };
  const Spaces spaces = text_.enter_path(text_.around(text_.space(index)), d.qualifier.begin);
  return std::ranges::any_of(text_.named("operator"_w), [&](uint32_t other) {
    return kept(other) && contains(spaces, text_.space(other)) &&
           symbol(text_.declarations()[other]) == symbol(d);
  });
}

// A qualified call needs some declaration of its name, even in a template that is never
// instantiated.
bool Reach::keep_a_candidate() {
  for (uint32_t index = 0; index < text_.size(); ++index) {
    const Declaration& d = text_.declarations()[index];
    if (!kept(index) && d.kind == Kind::using_name && d.is_special && in_use(text_.space(index)) &&
        names_kept_operator(index)) {
      keep(index);
    }
    if (d.kind == Kind::function && is_literal_operator(tokens_, d) &&
        suffixes_.contains(literal_suffix(tokens_, d.names[0] + 1))) {
      keep(index);
    }
    if (kept(index) || states_[index].found != Found::called || !states_[index].name_needed ||
        specialises(d))
      continue;
    if (std::ranges::none_of(text_.named(tokens_[d.names[0]]), [&](uint32_t other) {
          return kept(other) && text_.space(other) == text_.space(index);
        })) {
      keep(index);
    }
  }
  return !unscanned_.empty();
}

bool Reach::wanted(uint32_t index) {
  const Declaration& d = text_.declarations()[index];
  if (d.owner != kNone) {
    const Declaration& owner = text_.declarations()[d.owner];
    return kept(d.owner) && member_wanted(index, owner.names.empty() ? 0 : tokens_[owner.names[0]]);
  }
  if (const Word name = text_.class_of(index); name != 0) {
    return template_kept(index, name) && arguments_exist(index) &&
           (d.kind != Kind::function || declared_in_class(index, name));
  }
  if (d.kind == Kind::directive)
    return in_use(text_.space(index)) && (d.names.empty() || states_[index].found != Found::no);
  if (d.names.empty()) return false;
  const Name& name = names_[tokens_[d.names[0]]];
  if (specialises(d)) {
    if (d.kind == Kind::function || !d.parameters.empty()) {
      return (d.is_special || name.declared) && arguments_exist(index) &&
             may_be_viable(index, Found::called);
    }
    return name.declared && template_kept(index, tokens_[d.names[0]]) && arguments_exist(index);
  }
  const Found found = states_[index].found;
  if (found == Found::named || (found == Found::called && may_be_viable(index, found))) return true;
  if (d.kind == Kind::using_name) {
    return !d.is_special && found == Found::by_chance && name.framework_function;
  }
  if (d.kind != Kind::function) return false;
  if (purpose_ == Purpose::device_code && !d.on_device && tokens_.holds(d.body, "<<<"_w))
    return false;
  const Space space = text_.space(index);
  if (d.is_special)
    return !is_literal_operator(tokens_, d) && in_use(space) &&
           may_be_viable(index,
                         text_.origin(index) == Origin::system ? Found::no : Found::by_chance);
  const bool by_arguments = name.called_from >= 0 && spaces_with_types_[space];
  const int user =
      static_cast<int>(text_.origin(index) >= Origin::framework ? Origin::project : Origin::system);
  if (by_arguments && name.called_from >= user) return may_be_viable(index, Found::by_chance);
  // A library's call that is meant for any type, such as `swap(a, b)`.
  if (by_arguments && has_parameter_from_home(index) && may_be_viable(index, Found::no))
    return true;
  return found == Found::by_chance && may_be_viable(index, Found::by_chance);
}

// Whether the class or variable `name` that a declaration adds to is kept, or cannot be told.
bool Reach::template_kept(uint32_t index, Word name) const {
  bool seen = false;
  for (const uint32_t other : text_.named(name)) {
    const Declaration& d = text_.declarations()[other];
    if (specialises(d) || text_.space(other) != text_.space(index) ||
        (d.kind != Kind::type && d.kind != Kind::variable)) {
      continue;
    }
    if (kept(other)) return true;
    seen = true;
  }
  return !seen;
}

// A definition outside its class says nothing of defaults, `virtual` or `static`, so it follows
// the declarations inside that have its name and as many parameters.
bool Reach::declared_in_class(uint32_t index, Word class_name) const {
  const auto& all = text_.declarations();
  const Declaration& d = all[index];
  if (d.is_special) return true;
  const size_t count = parameter_count(tokens_, d);
  bool seen = false;
  for (const uint32_t other : names_[tokens_[d.names[0]]].members) {
    const Declaration& owner = all[all[other].owner];
    if (owner.names.empty() || tokens_[owner.names[0]] != class_name || !all[other].body.empty() ||
        text_.space(other) != text_.space(index) || parameter_count(tokens_, all[other]) != count)
      continue;
    if (kept(other) || outlined(other)) return true;
    seen = true;
  }
  return !seen;
}

bool Reach::member_wanted(uint32_t index, Word class_name) {
  const Declaration& d = text_.declarations()[index];
  const Name& name = names_[tokens_[d.names[0]]];
  const int origin = static_cast<int>(text_.origin(index));
  const int required = static_cast<int>(required_parameters(tokens_, d).size());
  // One that overrides need not say `virtual`.
  if (d.is_virtual ? !d.body.empty() : name.is_virtual) return true;
  // Overloads that a definition outside the class cannot tell apart stay together.
  const auto is_twin = [&](uint32_t other) {
    const Declaration& twin = text_.declarations()[other];
    return (kept(other) || outlined(other)) && twin.body.empty() && other != index &&
           twin.owner == d.owner && parameter_count(tokens_, twin) == parameter_count(tokens_, d);
  };
  if (!d.is_special && d.body.empty() && std::ranges::any_of(name.members, is_twin)) return true;
  return d.is_special || d.is_forced || names_[class_name].whole ||
         name.member_arguments[origin] >= required ||
         (d.is_static && name.static_up_to >= origin) ||
         (name.arguments_by_chance >= required && may_be_viable(index, Found::no));
}

const std::vector<NeededType>& Reach::needs(uint32_t index, Part part) {
  const auto [entry, fresh] =
      needs_.try_emplace(uint64_t{index} << 2U | static_cast<unsigned>(part));
  if (!fresh) return entry->second;
  entry->second = needed_types(text_, index, part);
  for (const NeededType& type : entry->second) {
    for (const uint32_t declaration : type.declarations) {
      auto& waiting = names_[tokens_[text_.declarations()[declaration].names[0]]].waiting;
      if (waiting.empty() || waiting.back() != index) waiting.push_back(index);
    }
  }
  return entry->second;
}

bool Reach::exists(const NeededType& type) const {
  return std::ranges::any_of(type.declarations, [&](uint32_t index) { return kept(index); });
}

bool Reach::arguments_exist(uint32_t index) {
  return std::ranges::all_of(needs(index, Part::arguments),
                             [&](const auto& type) { return exists(type); });
}

// Whether it takes a class of its own namespace, or takes anything and gives what is known.
bool Reach::has_parameter_from_home(uint32_t index) {
  bool any = false;
  for (const NeededType& type : needs(index, Part::parameters)) {
    for (const uint32_t declaration : type.declarations) {
      if (text_.space(declaration) == text_.space(index)) return true;
      any = any || text_.origin(declaration) >= Origin::framework;
    }
  }
  if (text_.origin(index) == Origin::project) return !any;
  // A call that is meant for any type has something to fall back on.
  const auto has_default = [&](uint32_t other) {
    return contains(standard_, text_.space(other)) && other != index;
  };
  return !any && text_.declarations()[index].is_template &&
         std::ranges::any_of(text_.named(tokens_[text_.declarations()[index].names[0]]),
                             has_default) &&
         std::ranges::all_of(needs(index, Part::result),
                             [&](const auto& type) { return exists(type); });
}

// No argument has a class that is not kept. Where a call names the function, such a parameter may
// yet be made by a conversion. Where it does not, one of the arguments has led here.
bool Reach::may_be_viable(uint32_t index, Found found) {
  bool telling = false;
  bool told = false;
  for (const NeededType& type : needs(index, Part::parameters)) {
    const bool there = exists(type);
    if (!there && (!type.convertible || found == Found::no)) return false;
    telling = telling || type.telling;
    told = told || (type.telling && there);
  }
  return found == Found::called || told || !telling;
}

}  // namespace km

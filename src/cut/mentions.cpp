#include "cut/mentions.hpp"

#include <climits>
#include <utility>

#include "formats/cxx_shapes.hpp"

namespace km {
namespace {

using Kind = Declaration::Kind;
using Use = NameLookup::Use;
using Way = MemberUse::Way;

class Reader {
 public:
  Reader(const UnitText& text, uint32_t index, const Reading& reading, Mentions& out)
      : text_(text),
        t_(text.tokens()),
        index_(index),
        d_(text[index]),
        reading_(reading),
        out_(out),
        in_class_(d_.is_member() || text.class_of(index) != 0 || d_.kind == Kind::unknown),
        around_(text.around(text.space(index))) {
    if (d_.scope != Declaration::kNone) append_new(around_, text.around(text.space(d_.scope)));
  }

  void run() {
    uint32_t from = d_.span.begin;
    const auto pass_over = [&](Span span) {
      read({from, span.begin});
      from = span.end;
    };
    for (uint32_t i = index_ + 1; i < text_.size() && text_[i].owner == index_; ++i)
      pass_over(text_[i].span);
    if (const Span body = reading_.host_only ? text_.device_body(index_) : Span{}; !body.empty())
      pass_over(body);
    read({from, d_.span.end});
  }

 private:
  // What stands before the last `::`.
  struct Qualifier {
    Spaces spaces;
    bool maybe_class = false;
    std::vector<uint32_t> classes;  // if not empty, it is surely one of these
  };

  void read(Span span) {
    for (uint32_t at = span.begin; at < span.end; ++at) {
      const Word word = t_[at];
      if (is_identifier(word)) {
        name(at);
      } else if (opens_group(word)) {
        groups_.push_back(at);
      } else if (closes_group(word) && !groups_.empty()) {
        groups_.pop_back();
      } else if (word == "::"_w && !is_identifier(t_[at - 1])) {
        qualifier_ = {text_.within(kGlobal), t_[at - 1] == ">"_w || t_[at - 1] == ")"_w};
      } else if (word == "__attribute__"_w && d_.is_kernel && reading_.host_only) {
        at = t_.after(at + 1) - 1;  // launch bounds
      } else if (word == "__attribute__"_w && t_.after(at + 1) == at + 6) {
        at += 5;  // `((host))` names no function
      } else if (word == "<literal>"_w) {
        if (const auto suffix = literal_suffix(t_, at); !suffix.empty()) out_.literal(suffix);
      } else if (word == "namespace"_w) {
        directive(at);
      } else if (word == "class"_w || word == "struct"_w || word == "union"_w) {
        in_class_ = in_class_ || at >= d_.heads.end;
        if (t_[at - 1] == "friend"_w) at = friend_class(at);
      } else if (word == "<pragma>"_w && !has(t_.spelling(at), "diag")) {
        pragma(at);
      }
    }
  }

  // `friend class a;` needs no `a`, and `friend class a::b;` no definition. Returns the last token
  // that it has dealt with.
  uint32_t friend_class(uint32_t at) {
    if (t_[at + 2] == ";"_w) return at + 2;
    uint32_t end = at + 1;
    while (is_identifier(t_[end]) || t_[end] == "::"_w) ++end;
    if (t_[end] != ";"_w) return at;
    const bool outline = std::exchange(reading_.outline, true);
    read({at + 1, end});
    reading_.outline = outline;
    return end;
  }

  void directive(uint32_t at) {
    const bool alias = t_[at + 2] == "="_w;
    const uint32_t path = at + (alias ? 3 : 1);
    const Spaces targets = with_aliases(text_.enter_path(around_, path), t_[path]);
    for (const Space target : targets) out_.enter(target, true);
    append_new(alias ? aliases_[t_[at + 1]] : around_, targets);
    for (directive_end_ = path; t_[directive_end_] != ";"_w && directive_end_ < d_.span.end;)
      ++directive_end_;
  }

  Spaces with_aliases(Spaces spaces, Word word) const {
    if (const auto alias = aliases_.find(word); alias != aliases_.end())
      append_new(spaces, alias->second);
    return spaces;
  }

  // Such as `#pragma unroll kSteps` or `#pragma omp parallel num_threads(count())`.
  void pragma(uint32_t at) {
    std::string words(t_.spelling(at));
    std::ranges::replace_if(words, [](char c) { return !is_word_char(c); }, ' ');
    const Strings parts = split(words, " ");
    for (size_t i = 2; i < parts.size(); ++i) {
      const Word word = t_.find(parts[i]);
      if (!is_identifier(word)) continue;
      out_.member({word, Way::unqualified, INT_MAX});
      for (const uint32_t other : text_.named(word)) {
        if (text_.origin(other) <= text_.origin(index_)) out_.look_up({{text_.space(other)}, word});
      }
    }
  }

  void name(uint32_t at) {
    const bool own = !d_.names.empty() && at == d_.names[0];
    // A function does not need its own overloads.
    if ((own && d_.kind == Kind::function && !d_.specialises()) || declares_enumerator(t_, d_, at))
      return;
    const Word before = t_[at - 1];
    const bool introduced = before == "using"_w || before == "typename"_w || before == "class"_w ||
                            before == "struct"_w;
    if ((introduced && t_[at + 1] != "::"_w) || (t_[at + 1] == ";"_w && in_typedef(at)))
      local_types_.push_back(t_[at]);
    const uint32_t lead = at - (t_[at - 1] == "template"_w || t_[at - 1] == "~"_w ? 2 : 1);
    if (t_[lead] == "::"_w) return qualified(at, own);
    if (t_[lead] == "."_w || t_[lead] == "->"_w) return selected(at, lead);
    if (t_[at + 1] != "::"_w && is_local(at)) return;
    if (in_class_) member(at, Way::unqualified);
    if (t_[at + 1] == "("_w && is_own_member(t_[at])) return;
    const bool declared = is_identifier(t_[lead]) || is_builtin_type(t_[lead]);
    if ((t_[at + 1] == "("_w || t_[at + 1] == "<"_w) && !declared)
      out_.call(t_[at], is_plain_call(t_, at) || t_[at + 1] == "<"_w);
    // Its own name needs only its other declarations.
    if (own && d_.kind != Kind::instantiation && d_.kind != Kind::directive &&
        d_.kind != Kind::unknown) {
      return out_.look_up(
          {{text_.space(index_)}, t_[at], reading_.outline ? Use::outline : Use::called});
    }
    // `std` and `span` in `cuda::` are the toolkit's own, whatever headers come before it.
    const auto home = text_.origin(index_) < Origin::framework && directive_end_ == 0 &&
                              !(text_.named(t_[at]).empty() && t_[at + 1] != "::"_w)
                          ? text_.innermost_with(t_[at], index_)
                          : std::nullopt;
    look_up(at, home ? text_.around_up_to(text_.space(index_), *home) : around_, false, own);
  }

  void qualified(uint32_t at, bool own) {
    // Every operator of Torch has a class with a member `call`, as have many larger things.
    if (!qualifier_.classes.empty() && t_[at + 1] != "::"_w) {
      for (const uint32_t member : text_.members_named(t_[at])) {
        if (contains(qualifier_.classes, text_[member].owner)) out_.exact_member(member);
      }
      return;
    }
    if (!reading_.outline && (qualifier_.spaces.empty() || qualifier_.maybe_class))
      out_.member({t_[at], Way::through_object, most_arguments(t_, at)});
    look_up(at, qualifier_.spaces, true, own);
  }

  void selected(uint32_t at, uint32_t lead) {
    member(at, Way::through_object);
    // `->` may also begin a return type, and `x.Base::f` or `x.~T` names a class.
    const bool is_member = t_[lead] == "."_w || is_identifier(t_[lead - 1]) || t_[at + 1] == "("_w;
    if (!is_member || t_[at + 1] == "::"_w || t_[at - 1] == "~"_w)
      look_up(at, around_, false, false);
  }

  void member(uint32_t at, Way way) {
    const Word next = t_[at + 1];
    const bool called = next == "("_w || next == "<"_w || (next == ")"_w && t_[at + 2] == "("_w);
    if (!reading_.outline)
      out_.member({t_[at], called ? way : Way::as_value, most_arguments(t_, at)});
  }

  void look_up(uint32_t at, const Spaces& spaces, bool is_qualified, bool own) {
    const Word word = t_[at];
    if (t_[at + 1] == "::"_w || at < directive_end_) return scope(word, spaces, is_qualified);
    if (text_.named(word).empty()) return;
    // A library's `using std::swap;` is for the call that follows.
    const bool called = own && d_.kind == Kind::using_name
                            ? reading_.called
                            : is_plain_call(t_, at) || (text_.origin(index_) != Origin::project &&
                                                        is_brought_in(t_, at));
    out_.look_up({spaces, word,
                  reading_.outline ? Use::outline
                  : called         ? Use::called
                                   : Use::named,
                  is_qualified || t_[at + 1] == "<"_w});
  }

  void scope(Word word, const Spaces& spaces, bool is_qualified) {
    out_.look_up({spaces, word, Use::scope});
    Qualifier next{with_aliases(text_.enter(spaces, word), word)};
    // Only after a namespace is the name sure not to be a template parameter or a member.
    next.maybe_class = !is_qualified && !next.spaces.empty() && is_local_type(word);
    bool exact = is_qualified && !qualifier_.maybe_class && next.spaces.empty();
    for (const uint32_t other : text_.named(word)) {
      const Declaration& d = text_[other];
      if (d.kind == Kind::function || !contains(spaces, text_.space(other))) continue;
      next.maybe_class = true;
      next.classes.push_back(other);
      exact = exact && d.kind == Kind::type && !d.is_template && !d.has_bases && !d.opaque_members;
    }
    if (!exact) next.classes.clear();
    for (const Space space : next.spaces) out_.enter(space, false);
    qualifier_ = std::move(next);
  }

  bool in_typedef(uint32_t at) const {
    while (at > d_.span.begin && t_[at] != "typedef"_w && t_[at] != ";"_w && t_[at] != "{"_w) --at;
    return t_[at] == "typedef"_w;
  }

  // A template parameter or an alias may be called `impl`, as a namespace is.
  bool is_local_type(Word word) const {
    if (contains(local_types_, word)) return true;
    const auto in_owner = [&](uint32_t owner) {
      const Declaration& d = text_[owner];
      return t_.holds(d.heads, word) || std::ranges::any_of(d.member_types, [&](const auto& type) {
               return type.name == word;
             });
    };
    return in_owner(index_) || (d_.is_member() && in_owner(d_.owner)) ||
           std::ranges::any_of(text_.named(text_.class_of(index_)), in_owner);
  }

  // Parameters and variables are often called `size` or `index`, as functions are.
  bool is_local(uint32_t at) {
    const auto is_function = [&](uint32_t other) { return text_[other].kind == Kind::function; };
    if (t_[at + 1] == "("_w || std::ranges::none_of(text_.named(t_[at]), is_function)) return false;
    uint32_t& hidden_until = locals_[t_[at]];
    if (!groups_.empty() && declares_variable(t_, d_, at)) {
      const uint32_t group = groups_.back();
      uint32_t end = t_.after(group);
      if (t_[group] == "("_w && t_[end] == "{"_w) end = t_.after(end);
      hidden_until = std::max(hidden_until, group + 1 == d_.parameters.begin ? d_.span.end : end);
    }
    return at < hidden_until;
  }

  // A member hides the functions around its class, and those of its arguments' namespaces.
  bool is_own_member(Word word) const {
    const auto beside = [&](uint32_t other) { return text_[other].home == d_.home; };
    // `using std::swap;` in the body would hide the member in turn.
    return d_.is_member() && std::ranges::any_of(text_.members_named(word), beside) &&
           !t_.holds(d_.body, "using"_w);
  }

  const UnitText& text_;
  const Tokens& t_;
  uint32_t index_;
  const Declaration& d_;
  Reading reading_;
  Mentions& out_;

  bool in_class_;
  Spaces around_;
  Qualifier qualifier_;
  uint32_t directive_end_ = 0;
  std::map<Word, Spaces> aliases_;
  std::map<Word, uint32_t> locals_;
  std::vector<Word> local_types_;
  std::vector<uint32_t> groups_;  // the open brackets
};

}  // namespace

void read_mentions(const UnitText& text, uint32_t declaration, const Reading& reading,
                   Mentions& mentions) {
  Reader(text, declaration, reading, mentions).run();
}

}  // namespace km

#include "cut/needed.hpp"

namespace km {
namespace {

using Kind = Declaration::Kind;

// What the language, or the compiler, looks up though the text does not spell it.
constexpr auto kImplicitNames =
    std::to_array<std::string_view>({"std",
                                     "begin",
                                     "end",
                                     "get",
                                     "tuple_size",
                                     "tuple_element",
                                     "initializer_list",
                                     "type_info",
                                     "byte",
                                     "align_val_t",
                                     "nothrow_t",
                                     "destroying_delete_t",
                                     "bad_alloc",
                                     "bad_array_new_length",
                                     "strong_ordering",
                                     "weak_ordering",
                                     "partial_ordering",
                                     "size",
                                     "data",
                                     "coroutine_traits",
                                     "coroutine_handle",
                                     "from_address",
                                     "from_promise",
                                     "await_ready",
                                     "await_suspend",
                                     "await_resume",
                                     "await_transform",
                                     "get_return_object",
                                     "initial_suspend",
                                     "final_suspend",
                                     "get_return_object_on_allocation_failure",
                                     "return_void",
                                     "return_value",
                                     "yield_value",
                                     "unhandled_exception"});

bool is_class_key(Word word) {
  return word == "class"_w || word == "struct"_w || word == "union"_w || word == "enum"_w;
}

class Needs {
 public:
  Needs(const UnitText& text, const Sight& sight, const std::vector<bool>& emptied)
      : text_(text),
        t_(text.tokens()),
        sight_(sight),
        emptied_(emptied),
        needed_(text.size()),
        open_(text.namespaces().size()),
        words_(t_.word_count()) {
    open_[kGlobal] = true;
    for (const std::string_view name : kImplicitNames) spell_everywhere(name);
    for (uint32_t i = 0; i < text.size(); ++i) {
      note_meanings(text[i]);
      if (text[i].kind == Kind::pragma) read(text[i].span, {});
      needed_[i] = text[i].kind == Kind::scope || text[i].kind == Kind::pragma;
      if (!needed_[i]) waiting_.push_back({i, introduced_classes(i)});
    }
  }

  std::vector<bool> from(const std::vector<bool>& fixed) {
    // Text mostly names earlier text, so few rounds are needed from the end backwards.
    std::ranges::reverse(waiting_);
    for (bool grew = true; grew;) {
      open_spelled_namespaces();
      grew = std::erase_if(waiting_, [&](const Waiting& each) {
               if (!fixed[each.declaration] && !can_be_found(each)) return false;
               keep(each.declaration);
               return true;
             }) > 0;
    }
    return std::move(needed_);
  }

 private:
  struct Waiting {
    uint32_t declaration = 0;
    std::vector<Word> classes;
  };
  struct Facts {
    // Of the kept text:
    Spaces sought;  // where it is looked for
    Spaces types;   // where a class or an enumeration has this name
    bool spelled = false;
    bool called = false;  // without a qualifier, so it is sought where its arguments' types lie
    // Of the whole text:
    bool names_a_class = false;
    bool names_more = false;  // an alias or a value too, which may equal one of another name
  };

  void note_meanings(const Declaration& d) {
    if (d.kind == Kind::unknown) {
      for (uint32_t at = d.span.begin; at < d.span.end; ++at) words_[t_[at]].names_more = true;
    }
    if (d.kind == Kind::function || d.kind == Kind::instantiation || d.kind == Kind::using_name)
      return;
    for (const uint32_t name : d.names) {
      // An enumeration's other names lie in its body.
      const bool is_class = d.kind == Kind::type && (d.body.empty() || name < d.body.begin);
      (is_class ? words_[t_[name]].names_a_class : words_[t_[name]].names_more) = true;
    }
  }

  // `void f(struct S*);` may be what declares `S` in the namespace.
  std::vector<Word> introduced_classes(uint32_t declaration) const {
    const Declaration& d = text_[declaration];
    std::vector<Word> found;
    const uint32_t end = d.kind == Kind::function && !d.body.empty() ? d.body.begin : d.span.end;
    for (uint32_t at = d.span.begin; at < end; ++at) {
      if (t_[at] == "template"_w && t_[at + 1] == "<"_w) at = after_item(t_, at + 1) - 1;
      const Word next = t_[at + 2];
      if (is_class_key(t_[at]) && is_identifier(t_[at + 1]) && next != "{"_w && next != ":"_w &&
          next != ";"_w && next != "::"_w && next != "<"_w && next != "final"_w) {
        found.push_back(t_[at + 1]);
      }
    }
    return found;
  }

  bool is_sought(Word word, Space space) const { return (words_[word].sought & only(space)).any(); }

  void open_spelled_namespaces() {
    for (Space space = 1; space < open_.size(); ++space) {
      const auto [parent, name] = text_.namespaces()[space];
      if (open_[parent] && is_sought(name, parent)) open_[space] = true;
    }
  }

  bool can_be_found(const Waiting& each) const {
    const Declaration& d = text_[each.declaration];
    const Space space = text_.space(each.declaration);
    if (d.is_member() ? !needed_[d.owner] : !open_[space]) return false;
    if (d.kind == Kind::directive ||
        std::ranges::any_of(each.classes, [&](Word name) { return words_[name].spelled; })) {
      return true;
    }
    const bool qualified = d.is_qualified();
    const bool may_be_function = d.kind != Kind::type && d.kind != Kind::alias;
    const auto is_found = [&](uint32_t at) {
      const Facts& word = words_[t_[at]];
      if (d.is_member() || qualified) return word.spelled;
      return is_sought(t_[at], space) || (may_be_function && word.called);
    };
    const bool named =
        d.is_special || d.is_virtual || d.is_friend || std::ranges::any_of(d.names, is_found);
    if (!named || d.is_member()) return named;
    const uint32_t owner = after_namespaces(d.qualifier.begin);
    if (qualified && owner < d.qualifier.end)
      return !is_absent_class(d, t_[owner], sight_.homes(each.declaration));
    return !specialises_for_absent_class(d);
  }

  uint32_t after_namespaces(uint32_t at) const {
    if (t_[at] == "::"_w) ++at;
    while (sight_.names_a_namespace(t_[at]) && !words_[t_[at]].names_a_class &&
           t_[at + 1] == "::"_w)
      at += 2;
    return at;
  }

  // Whether the name can only mean a class of `spaces` that is not kept, and so is in no kept type.
  bool is_absent_class(const Declaration& user, Word name, const Spaces& spaces) const {
    const Facts& word = words_[name];
    return word.names_a_class && !word.names_more && (word.types & spaces).none() &&
           !t_.holds(user.heads, name);
  }

  // As in `template <> struct hash<Unused>`. In a longer argument, the class may be only an
  // operand.
  bool specialises_for_absent_class(const Declaration& d) const {
    if (!d.is_specialisation || d.names.size() != 1 || t_[d.names[0] + 1] != "<"_w) return false;
    const uint32_t name = after_namespaces(d.names[0] + 2);
    const uint32_t end = t_[name + 1] == "<"_w ? after_item(t_, name + 1) : name + 1;
    return (t_[end] == ">"_w || t_[end] == ","_w) && is_absent_class(d, t_[name], ~Spaces());
  }

  void keep(uint32_t declaration) {
    const Declaration& d = text_[declaration];
    needed_[declaration] = true;
    const Space own = text_.space(declaration);
    for (Space space = own; !open_[space]; space = text_.namespaces()[space].parent)
      open_[space] = true;
    if (d.kind == Kind::type && !d.names.empty())
      words_[t_[d.names[0]]].types |= d.qualifier.empty() ? only(own) : ~Spaces();
    const Spaces around = sight_.from(declaration);
    uint32_t at = d.span.begin;
    const uint32_t members_end = text_.after(declaration);
    for (uint32_t member = declaration + 1; member < members_end; ++member) {
      read({at, text_[member].span.begin}, around);
      at = text_[member].span.end;
    }
    // Its own name is no call. A plain function may have C linkage, and then twins in any
    // namespace.
    if (d.kind == Kind::function && !d.is_special && !d.is_friend && d.qualifier.empty() &&
        (d.is_member() || d.is_template)) {
      read({at, d.names[0]}, around);
      Facts& word = words_[t_[d.names[0]]];
      word.spelled = true;
      if (!d.is_member()) word.sought |= only(own);
      at = d.names[0] + 1;
    }
    read({at, emptied_[declaration] ? d.body.begin : d.span.end}, around);
  }

  void read(Span span, const Spaces& around) {
    for (uint32_t at = span.begin; at < span.end; ++at) {
      if (t_[at] == "<pragma>"_w) {
        // `#pragma unroll` takes an expression.
        for (const std::string& word : split(t_.spelling(at), " \t()[]{}<>,.:;+-*/%&|^~!?="))
          spell_everywhere(word);
      }
      if (!is_identifier(t_[at])) continue;
      Facts& word = words_[t_[at]];
      const Spaces spaces = sight_.of(at, around);
      word.spelled = true;
      word.sought |= spaces;
      const bool call = t_[at + 1] == "("_w || t_[at + 1] == "<"_w || t_[at + 1] == "<<<"_w;
      word.called = word.called || (call && t_[at - 1] != "::"_w && spaces.any());
    }
  }

  void spell_everywhere(std::string_view name) {
    Facts& word = words_[t_.find(name)];
    word.spelled = true;
    word.sought.set();
  }

  const UnitText& text_;
  const Tokens& t_;
  const Sight& sight_;
  const std::vector<bool>& emptied_;
  std::vector<Waiting> waiting_;
  std::vector<bool> needed_;
  std::vector<bool> open_;  // by namespace
  std::vector<Facts> words_;
};

}  // namespace

std::vector<bool> needed_declarations(const UnitText& text, const Sight& sight,
                                      const std::vector<bool>& fixed,
                                      const std::vector<bool>& emptied) {
  return Needs(text, sight, emptied).from(fixed);
}

}  // namespace km

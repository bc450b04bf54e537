#include "cut/reach.hpp"

#include <climits>
#include <utility>

#include "formats/cxx_shapes.hpp"

namespace km {
namespace {

using Kind = Declaration::Kind;
using Use = NameLookup::Use;

template <class T>
bool raise(T& value, const T& least) {
  if (value >= least) return false;
  value = least;
  return true;
}

}  // namespace

Reach::Reach(const UnitText& text, Purpose purpose)
    : text_(text),
      tokens_(text.tokens()),
      purpose_(purpose),
      standard_(text.enter({kGlobal}, tokens_.find("std"))),
      states_(text.size()),
      names_(tokens_.word_count()),
      spaces_(text.space_count()) {
  standard_.push_back(kGlobal);
  for (uint32_t i = 0; i < text.size(); ++i) register_triggers(i);
  use_what_the_language_does();
}

void Reach::register_triggers(uint32_t index) {
  const Declaration& d = text_[index];
  // A special member waits for its class alone.
  if (d.kind == Kind::scope || (d.is_member() && d.is_special)) return;
  for (const uint32_t name : d.names) names_[tokens_[name]].waiting.push_back(index);
  if (const Word word = text_.class_of(index); word != 0) names_[word].waiting.push_back(index);
  if (!d.is_member() &&
      (d.kind == Kind::function || d.kind == Kind::directive || d.is_special || d.specialises()))
    spaces_[text_.space(index)].waiting.push_back(index);
}

void Reach::use_what_the_language_does() {
  Reach::enter(kGlobal, false);
  // In range-based loops, structured bindings and coroutines.
  for (const char* name :
       {"begin", "end", "get", "await_ready", "await_suspend", "await_resume", "await_transform",
        "get_return_object", "get_return_object_on_allocation_failure", "initial_suspend",
        "final_suspend", "unhandled_exception", "return_value", "return_void", "yield_value"}) {
    NameState& state = names_[tokens_.find(name)];
    state.arguments.fill(INT_MAX);
    state.called_from = Origin::project;
  }
  for (const char* name : {"initializer_list", "type_info", "tuple_size", "tuple_element",
                           "strong_ordering", "weak_ordering", "partial_ordering", "align_val_t",
                           "nothrow_t", "destroying_delete_t", "coroutine_traits"}) {
    Reach::look_up({standard_, tokens_.find(name)});
  }
}

void Reach::keep(uint32_t declaration) {
  State& state = states_[declaration];
  if (std::exchange(state.kept, true)) return;
  state.cause = reading_ == Declaration::kNone ? declaration : reading_;
  unread_.push_back(declaration);
}

void Reach::outline(uint32_t index) {
  const Declaration& d = text_[index];
  const bool declares_class = d.kind == Kind::type && (d.head_end != 0 || d.body.empty());
  const bool names_types = (d.kind == Kind::alias || d.kind == Kind::using_name || d.is_member()) &&
                           only_names_types(tokens_, d);
  // A covariant result must be complete.
  const Word last = tokens_[d.qualifier.begin - 1];
  const bool covariant =
      d.is_member() && text_[d.owner].has_bases && (last == "*"_w || last == "&"_w);
  if (d.is_template || covariant || !(declares_class || names_types)) return keep(index);
  const auto declares_it = [&](uint32_t other) {
    return other < index && (outlined(other) || kept(other)) && text_[other].kind == Kind::type &&
           text_.space(other) == text_.space(index);
  };
  if (declares_class && std::ranges::any_of(text_.named(text_.name(index)), declares_it)) return;
  if (!std::exchange(states_[index].outlined, true)) unread_.push_back(index);
}

void Reach::finish() {
  while (!unread_.empty() || !unconsidered_.empty()) {
    // Breadth first, so that a chain of causes is short.
    for (size_t next = 0; next < unread_.size() || !unconsidered_.empty();) {
      if (unconsidered_.empty()) {
        read(reading_ = unread_[next++]);
        continue;
      }
      const uint32_t index = unconsidered_.back();
      unconsidered_.pop_back();
      if (!kept(index) && wanted(index)) keep(index);
      // Nothing calls it by name, so it is there only to hold its place in the table.
      const Declaration& d = text_[index];
      if (!kept(index) && d.is_virtual && d.is_member() && kept(d.owner)) outline(index);
    }
    unread_.clear();
    reading_ = Declaration::kNone;
    for (uint32_t index = 0; index < text_.size(); ++index) {
      if (!kept(index) && wanted_at_last(index)) keep(index);
    }
  }
}

void Reach::wake(const std::vector<uint32_t>& waiting) {
  for (const uint32_t index : waiting) {
    if (!kept(index)) unconsidered_.push_back(index);
  }
}

void Reach::read(uint32_t index) {
  const Declaration& d = text_[index];
  reader_ = text_.origin(index);
  enter(text_.space(index), false);
  if (d.is_member()) keep(d.owner);
  if (d.is_member() && !d.is_special) {
    NameState& name = names_[text_.name(index)];
    if (raise(name.is_virtual, bool{d.is_virtual}) || d.body.empty()) wake(name.waiting);
  }
  if (!kept(index) && d.kind == Kind::type) return;
  if (kept(index)) {
    note_declared(index);
    note_conversions(index);
    if (d.kind == Kind::function && !d.is_member()) keep_redeclarations(index);
  }
  for (uint32_t i = index + 1; i < text_.size() && text_[i].owner == index; ++i)
    unconsidered_.push_back(i);
  const Found found = states_[index].found;
  read_mentions(text_, index,
                {.outline = !kept(index),
                 .host_only = purpose_ == Purpose::launches,
                 .called = found == Found::called || found == Found::by_chance},
                *this);
}

// Only the framework's own declarations of a function are sure to be found alike.
void Reach::keep_redeclarations(uint32_t function) {
  const Declaration& d = text_[function];
  if (d.is_special || reader_ < Origin::framework) return;
  for (const uint32_t other : text_.named(text_.name(function))) {
    if ((reader_ == Origin::project || d.is_forced) && text_.origin(other) == Origin::framework &&
        text_.space(other) == text_.space(function) &&
        parameter_count(tokens_, text_[other]) == parameter_count(tokens_, d)) {
      keep(other);
    }
  }
  for (const uint32_t type : text_.befriending(text_.name(function))) {
    if (d.body.empty() && text_.space(type) == text_.space(function)) keep(type);
  }
}

// These let a function be chosen though no argument has its parameter's class.
void Reach::note_conversions(uint32_t index) {
  const Declaration& d = text_[index];
  if (reader_ < Origin::framework) return;
  bool changed = raise(anything_converts_, converts_to_anything(tokens_, d));
  for (std::string& name : reader_ == Origin::project ? detected_operators(tokens_, d) : Strings{})
    changed = detected_.insert(std::move(name)).second || changed;
  if (!changed) return;
  for (const SpaceState& space : spaces_) wake(space.waiting);
}

void Reach::note_declared(uint32_t index) {
  const Declaration& d = text_[index];
  SpaceState& space = spaces_[text_.space(index)];
  const bool type = d.kind == Kind::type || d.kind == Kind::unknown ||
                    (d.kind != Kind::function && !d.body.empty());
  if (raise(space.has_types, type)) wake(space.waiting);
  if (d.kind == Kind::instantiation && !d.is_extern && d.parameters.empty()) {
    // Of a nested class too, whose members count as the outermost one's.
    const Word name = text_.class_of(index) != 0 ? text_.class_of(index) : text_.name(index);
    if (!raise(names_[name].instantiated, true)) return;
    for (uint32_t i = 0; i < text_.size(); ++i) {
      if (text_[i].is_member() && text_.name(text_[i].owner) == name) unconsidered_.push_back(i);
    }
  }
  if (d.is_member() || text_.class_of(index) != 0 || d.specialises() || d.is_special) return;
  const bool framework = d.kind == Kind::function && reader_ >= Origin::framework;
  for (const uint32_t at : d.names) {
    NameState& name = names_[tokens_[at]];
    const bool first = raise(name.declared, true);
    if (raise(name.framework_function, framework) || first || d.kind != Kind::function)
      wake(name.waiting);
  }
}

void Reach::enter(Space space, bool by_directive) {
  raise(spaces_[space].in_directive, by_directive);
  for (; raise(spaces_[space].in_use, true); space = text_.parent(space))
    wake(spaces_[space].waiting);
}

void Reach::call(Word word, bool plain) {
  NameState& name = names_[word];
  const bool braces = raise(name.called_with_braces, !plain && reader_ == Origin::project);
  if (raise(name.called_from, std::optional(reader_)) || braces) wake(name.waiting);
}

void Reach::member(const MemberUse& use) {
  NameState& name = names_[use.word];
  bool changed = false;
  if (use.way == MemberUse::Way::as_value) {
    changed = raise(name.value_from, std::optional(reader_));
  } else {
    // A template reaches the members of any class that it is given, but a library's means no
    // member of the framework in particular.
    Origin up_to = reader_;
    if (use.way == MemberUse::Way::through_object) {
      up_to = reader_ >= Origin::framework ? Origin::project : Origin::toolkit;
      changed = raise(name.arguments_by_chance, use.arguments);
    }
    for (size_t origin = 0; origin <= static_cast<size_t>(up_to); ++origin)
      changed = raise(name.arguments[origin], use.arguments) || changed;
  }
  if (changed) wake(name.waiting);
}

Reach::Found Reach::how_found(uint32_t index, Use use) const {
  const Declaration& d = text_[index];
  const bool callable = d.kind == Kind::function || d.kind == Kind::using_name;
  const bool foreign = text_.origin(index) >= Origin::framework && text_.origin(index) > reader_;
  // The toolkit cannot depend on a standard header that comes after it.
  if (reader_ == Origin::toolkit && text_.origin(index) == Origin::system && index > reading_ &&
      text_[reading_].kind != Kind::unknown && !(callable && use == Use::called)) {
    return Found::no;
  }
  // Only an overload can matter to a library that was written without knowing of it.
  if (!callable) return foreign && reader_ < Origin::framework ? Found::no : Found::named;
  if (use == Use::scope && d.kind == Kind::function) return Found::no;
  const bool from_device = purpose_ == Purpose::device_code && reading_ != Declaration::kNone &&
                           text_[reading_].on_device;
  const bool host_only = d.kind == Kind::function && !d.on_device && !d.is_constexpr &&
                         text_.origin(index) >= Origin::framework;
  if (foreign || (from_device && host_only)) return Found::by_chance;
  return use == Use::called ? Found::called : Found::named;
}

void Reach::look_up(const NameLookup& lookup) {
  const auto in_sight = [&](uint32_t index) { return contains(lookup.spaces, text_.space(index)); };
  for (const uint32_t alias : text_.aliases_named(lookup.word)) {
    if (lookup.use == Use::scope && in_sight(alias)) keep(alias);
  }
  for (const uint32_t index : text_.named(lookup.word)) {
    State& state = states_[index];
    const Declaration& d = text_[index];
    // A using-declaration passes on how it was found, and so may be read again.
    const bool passes_on = d.kind == Kind::using_name && state.found != Found::no;
    if ((state.kept && !passes_on) || state.found == Found::named || !in_sight(index)) continue;
    if (lookup.use == Use::outline) {
      // A parameter's name may equal a function's.
      if (d.kind != Kind::function && !d.specialises()) outline(index);
      continue;
    }
    if (lookup.must_find && lookup.use == Use::called)
      state.needed_before = std::min(state.needed_before, reading_);
    if (raise(state.found, how_found(index, lookup.use)))
      (state.kept ? unread_ : unconsidered_).push_back(index);
  }
}

}  // namespace km

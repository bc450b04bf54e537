// When a declaration that is not kept yet must be.
#include "cut/reach.hpp"
#include "formats/cxx_shapes.hpp"

namespace km {

using Kind = Declaration::Kind;

bool Reach::wanted(uint32_t index) {
  const Declaration& d = text_[index];
  if (d.is_member()) return kept(d.owner) && member_wanted(index);
  if (const Word name = text_.class_of(index); name != 0) {
    return extends_kept(index, name) && all_exist(index, Part::arguments) &&
           (d.kind != Kind::function || declared_in_class(index));
  }
  if (d.kind == Kind::directive) return d.names.empty() && in_use(text_.space(index));
  if (d.names.empty()) return false;
  if (d.kind == Kind::using_name && d.is_special) {
    // It brings another namespace's operators into sight.
    if (!in_use(text_.space(index))) return false;
    for (const Space space : text_.enter_path(text_.around(text_.space(index)), d.qualifier.begin))
      enter(space, false);
    return false;
  }
  const Word word = text_.name(index);
  if (d.specialises()) {
    // Its template may be a friend, or `unknown`.
    const auto is_specialisation = [&](uint32_t other) { return text_[other].specialises(); };
    const bool declared = d.is_special || names_[word].declared ||
                          std::ranges::all_of(text_.named(word), is_specialisation);
    const bool function = d.kind == Kind::function || !d.parameters.empty();
    return declared && all_exist(index, Part::arguments) &&
           (function ? may_be_viable(index, Found::called) : extends_kept(index, word));
  }
  const Found found = states_[index].found;
  if (found == Found::called && d.kind == Kind::using_name) return brings_viable(index);
  if (found == Found::named || (found == Found::called && may_be_viable(index, found))) return true;
  if (d.kind == Kind::using_name)
    return found == Found::by_chance && names_[word].framework_function;
  return d.kind == Kind::function && function_wanted(index);
}

// Torch brings its overloads for c10::complex into sight of every call of sqrt or exp.
bool Reach::brings_viable(uint32_t using_name) {
  const Declaration& d = text_[using_name];
  if (text_.origin(using_name) != Origin::framework || d.names.size() != 1) return true;
  const Spaces from =
      text_.enter_path(text_.around(text_.space(using_name)), d.qualifier.begin, d.qualifier.end);
  bool seen = false;
  for (const uint32_t other : text_.named(text_.name(using_name))) {
    if (other == using_name || !contains(from, text_.space(other))) continue;
    if (text_[other].kind != Kind::function || text_.origin(other) != Origin::framework ||
        may_be_viable(other, Found::called)) {
      return true;
    }
    seen = true;
  }
  return !seen;
}

// One that no kept text names on purpose.
bool Reach::function_wanted(uint32_t index) {
  const Declaration& d = text_[index];
  const Origin origin = text_.origin(index);
  const SpaceState& space = spaces_[text_.space(index)];
  if (purpose_ == Purpose::device_code && !d.on_device && tokens_.holds(d.body, "<<<"_w))
    return false;
  // No call finds it, whatever its arguments: it serves only text that has named its class.
  if (is_deduction_guide(tokens_, d) && !extends_kept(index, text_.name(index))) return false;
  const bool callable = purpose_ != Purpose::device_code || d.on_device || d.is_constexpr;
  if (d.is_special) {
    // An operator that needs a conversion beats only the lack of one, which is an error unless it
    // is being detected.
    const Found found = origin == Origin::system ? Found::no
                        : callable && detected_.contains(operator_name(tokens_, d))
                            ? Found::called
                            : Found::by_chance;
    return space.in_use && !is_literal_operator(tokens_, d) && may_be_viable(index, found);
  }
  if (const NameState& name = names_[text_.name(index)]; name.called_from && space.has_types) {
    if (name.called_from == Origin::project && callable && origin >= Origin::framework)
      return name.called_with_braces || may_be_viable(index, Found::called);
    if (name.called_from >= Origin::framework || origin < Origin::framework)
      return may_be_viable(index, Found::by_chance);
    if (is_customisation(index) && may_be_viable(index, Found::no)) return true;
  }
  return states_[index].found == Found::by_chance && may_be_viable(index, Found::by_chance);
}

// Whether a library's call that is meant for any type, such as `swap(a, b)`, may mean it.
bool Reach::is_customisation(uint32_t index) {
  bool generic = true;
  for (const NeededType& type : needs(index, Part::parameters)) {
    for (const uint32_t declaration : type.declarations) {
      if (text_.space(declaration) == text_.space(index)) return true;
      generic = generic && text_.origin(declaration) < Origin::framework;
    }
  }
  if (!generic || text_.origin(index) == Origin::project) return generic;
  const auto is_default = [&](uint32_t other) {
    return other != index && contains(standard_, text_.space(other));
  };
  return text_[index].is_template &&
         std::ranges::any_of(text_.named(text_.name(index)), is_default) &&
         all_exist(index, Part::result);
}

// These depend on what else is kept, so they are asked once nothing more is.
bool Reach::wanted_at_last(uint32_t index) {
  const Declaration& d = text_[index];
  if (d.kind == Kind::using_name && d.is_special && in_use(text_.space(index))) {
    const Spaces spaces = text_.enter_path(text_.around(text_.space(index)), d.qualifier.begin);
    return std::ranges::any_of(text_.named("operator"_w), [&](uint32_t other) {
      return other < index && kept(other) && contains(spaces, text_.space(other)) &&
             operator_name(tokens_, text_[other]) == operator_name(tokens_, d);
    });
  }
  if (d.kind == Kind::function && is_literal_operator(tokens_, d))
    return suffixes_.contains(literal_suffix(tokens_, d.names[0] + 1));
  if (d.kind == Kind::assertion) {
    // A user's flags may make it fail. One about what was cut is of no interest.
    const auto is_cut = [&](uint32_t other) { return !kept(other); };
    for (uint32_t at = d.span.begin; at < d.span.end; ++at) {
      if (is_identifier(tokens_[at]) && std::ranges::any_of(text_.named(tokens_[at]), is_cut))
        return false;
    }
    return purpose_ == Purpose::whole_unit && !d.is_member();
  }
  const State& state = states_[index];
  if (state.found != Found::called || d.specialises()) return false;
  if (d.kind == Kind::using_name && brings_viable(index)) return true;
  // A qualified call needs a declaration even if none can be chosen. And one that cannot be chosen
  // still hides those further out.
  bool hides = false;
  for (const uint32_t other : text_.named(text_.name(index))) {
    if (!kept(other)) continue;
    if (text_.space(other) == text_.space(index) && other < std::max(state.needed_before, index))
      return false;
    hides = hides ||
            (text_.origin(index) >= Origin::framework && text_.space(other) != text_.space(index) &&
             contains(text_.around(text_.parent(text_.space(index))), text_.space(other)));
  }
  return hides || (index < state.needed_before && state.needed_before != Declaration::kNone);
}

// Whether a base of a class may have a member of this name.
bool Reach::may_hide(uint32_t type, Word member, int depth) const {
  constexpr int kDeepest = 8;
  const Declaration& d = text_[type];
  if (!d.has_bases) return false;
  if (d.is_template || d.names.empty() || depth > kDeepest) return true;
  for (uint32_t at = d.names[0] + 1; at < d.body.begin; ++at) {
    if (!is_identifier(tokens_[at])) continue;
    for (const uint32_t base : text_.named(tokens_[at])) {
      const auto in_base = [&](uint32_t other) { return text_[other].owner == base; };
      if (text_[base].kind == Kind::alias ||
          std::ranges::any_of(text_.members_named(member), in_base) ||
          (base != type && may_hide(base, member, depth + 1))) {
        return true;
      }
    }
  }
  return false;
}

// Whether the class or variable `name` that a declaration adds to is kept, or cannot be told.
bool Reach::extends_kept(uint32_t index, Word name) const {
  bool seen = false;
  for (const uint32_t other : text_.named(name)) {
    const Declaration& d = text_[other];
    if (d.specialises() || text_.space(other) != text_.space(index) ||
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
bool Reach::declared_in_class(uint32_t index) const {
  if (text_[index].is_special) return true;
  const size_t count = parameter_count(tokens_, text_[index]);
  bool seen = false;
  for (const uint32_t other : text_.members_named(text_.name(index))) {
    const Declaration& d = text_[other];
    // A specialisation replaces a member that has a body, too.
    if (text_.name(d.owner) != text_.class_of(index) || text_.space(other) != text_.space(index) ||
        (!d.body.empty() && !text_[index].specialises()) || parameter_count(tokens_, d) != count) {
      continue;
    }
    if (kept(other) || outlined(other)) return true;
    seen = true;
  }
  return !seen;
}

bool Reach::member_wanted(uint32_t index) {
  const Declaration& d = text_[index];
  if (d.is_special || d.is_forced || names_[text_.name(d.owner)].instantiated) return true;
  const NameState& name = names_[text_.name(index)];
  // One that overrides need not say `virtual`.
  if (d.is_virtual ? !d.body.empty() : name.is_virtual) return true;
  // Overloads that a definition outside the class cannot tell apart stay together.
  const auto is_twin = [&](uint32_t other) {
    const Declaration& twin = text_[other];
    return twin.owner == d.owner && other != index && (kept(other) || outlined(other)) &&
           twin.body.empty() && parameter_count(tokens_, twin) == parameter_count(tokens_, d);
  };
  if (d.body.empty() && std::ranges::any_of(text_.members_named(text_.name(index)), is_twin))
    return true;
  const Origin origin = text_.origin(index);
  const bool nested = d.home != text_[d.owner].body.begin;
  if (name.arguments[static_cast<size_t>(origin)] >= 0 &&
      (nested || may_hide(d.owner, text_.name(index), 0)))
    return true;
  const int required = static_cast<int>(required_parameters(tokens_, d).size());
  return name.arguments[static_cast<size_t>(origin)] >= required ||
         (d.is_static && name.value_from >= origin) ||
         (name.arguments_by_chance >= required && may_be_viable(index, Found::no));
}

// No argument has a class that is not kept. Where a call names the function, such a parameter may
// yet be made by a conversion. Where it does not, one of the arguments has led here.
bool Reach::may_be_viable(uint32_t index, Found found) {
  // Of all that is not device code, only these can decide what device code does.
  if (purpose_ == Purpose::device_code && text_.origin(index) == Origin::project &&
      text_[index].is_constexpr)
    return true;
  bool telling = false;
  bool told = false;
  for (const NeededType& type : needs(index, Part::parameters)) {
    const bool there = exists(type);
    const bool convertible =
        type.convertible || (anything_converts_ && !type.exact && found == Found::called);
    if (!there && (!convertible || found == Found::no)) return false;
    telling = telling || type.telling;
    told = told || (type.telling && there);
  }
  return found == Found::called || told || !telling;
}

bool Reach::all_exist(uint32_t index, Part part) {
  return std::ranges::all_of(needs(index, part), [&](const auto& type) { return exists(type); });
}

bool Reach::exists(const NeededType& type) const {
  return std::ranges::any_of(type.declarations, [&](uint32_t index) { return kept(index); });
}

const std::vector<NeededType>& Reach::needs(uint32_t index, Part part) {
  const auto [entry, fresh] =
      needs_.try_emplace(uint64_t{index} << 2U | static_cast<unsigned>(part));
  if (!fresh) return entry->second;
  entry->second = needed_types(text_, index, part);
  for (const NeededType& type : entry->second) {
    for (const uint32_t declaration : type.declarations) {
      auto& waiting = names_[text_.name(declaration)].waiting;
      if (waiting.empty() || waiting.back() != index) waiting.push_back(index);
    }
  }
  return entry->second;
}

}  // namespace km

// Which declarations the kept ones need. It rests on one rule: a declaration that no kept text can
// find by lookup changes nothing. So a name keeps every declaration of it that is in sight, with
// all overloads. What is found without a name is kept while the types that it needs are:
//
//   operators, and functions that only their arguments can bring into sight
//   specialisations
//   constructors, destructors and virtual functions, with their class
#pragma once

#include <climits>
#include <unordered_map>
#include <unordered_set>

#include "compile/needed_types.hpp"

namespace km {

// Whether it reaches the object, or runs at load time, though nothing refers to it.
bool acts_unused(const UnitText& text, const Declaration& d);
// The body of a device function, unless it can decide a type, a constant or a launch.
Span device_body(const Tokens& tokens, const Declaration& d);

class Reach {
 public:
  enum class Purpose {
    whole_unit,
    device_code,  // which cannot call a host function, so such a name is taken for a coincidence
    launches,     // what only a GPU runs does not count
  };
  Reach(const UnitText& text, Purpose purpose);

  void keep(uint32_t declaration);
  // Keeps all that follows from what was kept.
  void finish();

  bool kept(uint32_t declaration) const { return states_[declaration].kept; }
  // Not kept, but named where an incomplete type will do.
  bool outlined(uint32_t declaration) const { return states_[declaration].outlined; }
  // Whether kept text lies in this namespace or names it.
  bool in_use(Space space) const { return spaces_in_use_[space]; }
  bool in_directive(Space space) const { return spaces_in_directives_[space]; }
  // The kept declaration that led to this one. For a root, itself.
  uint32_t cause(uint32_t declaration) const { return states_[declaration].cause; }

 private:
  // How a name has found a declaration.
  enum class Found : uint8_t {
    no,
    by_chance,  // from text that was written without knowing of it
    called,
    named,  // in any other way, or called with a braced list, which may turn into anything
  };
  struct State {
    bool kept = false;
    bool outlined = false;
    bool name_needed = false;  // see `keep_a_candidate`
    Found found = Found::no;
    uint32_t cause = 0;
  };
  struct Name {
    int called_from = -1;             // the highest origin that calls it without a qualifier
    bool declared = false;            // by something kept that is no specialisation
    bool framework_function = false;  // likewise, by one of these
    bool is_virtual = false;          // in some kept class
    std::vector<uint32_t> members;    // the member functions of this name
    std::vector<uint32_t> aliases;    // of namespaces
    bool whole = false;               // an explicit instantiation emits all members
    // The most arguments that a member of this name is called with, by the member's origin.
    std::array<int, 4> member_arguments{-1, -1, -1, -1};
    int arguments_by_chance = -1;
    int static_up_to = -1;          // the highest origin whose static members it may name
    std::vector<uint32_t> waiting;  // declarations to look at again when any of this changes
  };
  struct Scan;

  void register_triggers(uint32_t index);
  void outline(uint32_t index);
  void note_names(uint32_t index);
  void scan(uint32_t index);
  void scan_tokens(Scan& scan, Span span);
  uint32_t scan_friend(Scan& scan, uint32_t at);
  void scan_directive(Scan& scan, uint32_t at);
  void scan_pragma(const Scan& scan, uint32_t at);
  bool is_local(Scan& scan, uint32_t at) const;
  bool is_own_member(const Scan& scan, Word word) const;
  std::vector<uint32_t> plain_classes(const Spaces& spaces, Word word) const;
  void use_own_member(const std::vector<uint32_t>& classes, Word word);
  void scan_name(Scan& scan, uint32_t at);
  void look_up(const Scan& scan, const Spaces& spaces, Word word, Found how = Found::named,
               bool as_scope = false);
  void scan_member(const Scan& scan, uint32_t at, uint32_t lead);
  void use_space(Space space);
  void use_as_scope(const Spaces& spaces, Word word);
  void use_member(Word word, Origin up_to, int arguments = INT_MAX);
  void wake(Word word);
  void consider(uint32_t index);
  bool wanted(uint32_t index);
  bool template_kept(uint32_t index, Word name) const;
  bool declared_in_class(uint32_t index, Word class_name) const;
  bool member_wanted(uint32_t index, Word class_name);
  bool arguments_exist(uint32_t index);
  bool may_be_viable(uint32_t index, Found found);
  bool names_kept_operator(uint32_t index) const;
  bool keep_a_candidate();
  const std::vector<NeededType>& needs(uint32_t index, Part part);
  bool exists(const NeededType& type) const;
  bool has_parameter_from_home(uint32_t index);

  const UnitText& text_;
  const Tokens& tokens_;
  Purpose purpose_;
  Spaces standard_;  // `std` and the global namespace
  std::vector<State> states_;
  std::vector<Name> names_;
  std::vector<bool> spaces_in_use_;
  std::vector<bool> spaces_in_directives_;
  std::vector<bool> spaces_with_types_;
  std::vector<std::vector<uint32_t>> waiting_for_space_;
  std::unordered_set<uint64_t> looked_up_;
  std::unordered_set<std::string_view> suffixes_;  // of literals
  std::unordered_map<uint64_t, std::vector<NeededType>> needs_;
  std::vector<uint32_t> unscanned_;
  std::vector<uint32_t> unconsidered_;
  uint32_t scanning_ = Declaration::kNone;
};

}  // namespace km

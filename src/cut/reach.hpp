// Which declarations the kept ones need. It rests on one rule: a declaration that no kept text can
// choose changes nothing. So a name keeps what it can find, unless that takes a class of which no
// kept text can have an object. What is found without a name is kept while its classes are:
//
//   operators, and functions that only their arguments can bring into sight
//   specialisations
//   constructors, destructors and virtual functions, with their class
//
// reach.cpp follows the names; reach_rules.cpp says what they keep.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "cut/mentions.hpp"
#include "cut/needed_types.hpp"

namespace km {

class Reach : private Mentions {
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
  // Named, at least, where an incomplete class will do.
  bool outlined(uint32_t declaration) const { return states_[declaration].outlined; }
  // Whether kept text lies in this namespace or names it.
  bool in_use(Space space) const { return spaces_[space].in_use; }
  bool in_directive(Space space) const { return spaces_[space].in_directive; }
  // The kept declaration that led to this one. For a root, itself.
  uint32_t cause(uint32_t declaration) const { return states_[declaration].cause; }

 private:
  // How a name has found a declaration.
  enum class Found : uint8_t {
    no,
    by_chance,  // from text that was written without knowing of it
    called,
    named,
  };
  struct State {
    bool kept = false;
    bool outlined = false;
    uint32_t needed_before = Declaration::kNone;  // the first that cannot do without its name
    Found found = Found::no;
    uint32_t cause = 0;
  };
  struct NameState {
    bool declared = false;            // by something kept that is no specialisation
    bool framework_function = false;  // likewise, by one of these
    bool is_virtual = false;          // in some kept class
    bool instantiated = false;        // explicitly, which emits every member
    bool called_with_braces = false;  // by the project
    std::optional<Origin> called_from;
    std::optional<Origin> value_from;
    // The most arguments that a member of this name is called with, by the member's origin.
    std::array<int, 4> arguments{-1, -1, -1, -1};
    int arguments_by_chance = -1;
    std::vector<uint32_t> waiting;  // declarations to look at again when any of this changes
  };
  struct SpaceState {
    bool in_use = false;
    bool in_directive = false;
    bool has_types = false;
    std::vector<uint32_t> waiting;
  };

  void look_up(const NameLookup& lookup) override;
  void call(Word word, bool plain) override;
  void member(const MemberUse& use) override;
  void exact_member(uint32_t declaration) override { keep(declaration); }
  void enter(Space space, bool by_directive) override;
  void literal(std::string_view suffix) override { suffixes_.insert(suffix); }

  void register_triggers(uint32_t index);
  void use_what_the_language_does();
  void outline(uint32_t index);
  void read(uint32_t index);
  void note_declared(uint32_t index);
  void keep_redeclarations(uint32_t function);
  void note_conversions(uint32_t index);
  Found how_found(uint32_t index, NameLookup::Use use) const;
  void wake(const std::vector<uint32_t>& waiting);

  bool wanted(uint32_t index);
  bool wanted_at_last(uint32_t index);
  bool brings_viable(uint32_t using_name);
  bool function_wanted(uint32_t index);

  bool member_wanted(uint32_t index);
  bool may_hide(uint32_t type, Word member, int depth) const;
  bool declared_in_class(uint32_t index) const;
  bool extends_kept(uint32_t index, Word name) const;
  bool is_customisation(uint32_t index);
  bool may_be_viable(uint32_t index, Found found);
  bool all_exist(uint32_t index, Part part);
  bool exists(const NeededType& type) const;
  const std::vector<NeededType>& needs(uint32_t index, Part part);

  const UnitText& text_;
  const Tokens& tokens_;
  Purpose purpose_;
  Spaces standard_;  // `std` and the global namespace
  std::vector<State> states_;
  std::vector<NameState> names_;
  std::vector<SpaceState> spaces_;
  std::unordered_set<std::string_view> suffixes_;  // of literals
  std::unordered_map<uint64_t, std::vector<NeededType>> needs_;

  bool anything_converts_ = false;            // some class has `template <class T> operator T()`
  std::unordered_set<std::string> detected_;  // operators that the project tries without running

  std::vector<uint32_t> unread_;
  std::vector<uint32_t> unconsidered_;
  uint32_t reading_ = Declaration::kNone;
  Origin reader_ = Origin::project;
};

}  // namespace km

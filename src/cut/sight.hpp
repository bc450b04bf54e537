// The namespaces in which a name is looked for, by the rules of ordinary and qualified lookup.
// Hiding and the order of the text are ignored, so every answer errs on the side of more.
#pragma once

#include <bitset>
#include <unordered_map>

#include "cut/unit_text.hpp"

namespace km {

// Beyond its size, namespaces share bits, which only adds to an answer.
using Spaces = std::bitset<256>;

inline Spaces only(Space space) { return Spaces().set(space % Spaces().size()); }

class Sight {
 public:
  explicit Sight(const UnitText& text);

  // For the unqualified names in a declaration.
  Spaces from(uint32_t declaration) const;
  // For the name at a token, where `around` is that of its declaration. None for a class's member.
  Spaces of(uint32_t token, const Spaces& around) const;

  // Where it may declare its name: `a::f` is written in any namespace around its own.
  Spaces homes(uint32_t declaration) const;
  bool names_a_namespace(Word word) const { return named_.contains(word); }

 private:
  void follow_directives();
  Spaces named(Word word) const;

  const UnitText& text_;
  std::vector<Spaces> within_;  // each namespace, and those that it uses
  std::vector<Spaces> around_;  // the same for it and its ancestors
  std::vector<Spaces> below_;   // it and its descendants
  std::vector<Spaces> around_below_;
  std::unordered_map<Word, Spaces> named_;  // `within_` of all namespaces that have this name
  bool blind_ = false;
};

}  // namespace km

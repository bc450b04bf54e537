// Reads a declaration for the names that it uses, and for where and how each is looked up.
#pragma once

#include "cut/unit_text.hpp"

namespace km {

struct NameLookup {
  enum class Use {
    named,
    called,  // with arguments that have types of their own, unlike `{1, 2}`
    scope,   // before `::`
    outline  // where an incomplete class will do
  };
  const Spaces& spaces;
  Word word = 0;
  Use use = Use::named;
  bool must_find = false;  // even where no declaration could be chosen
};

struct MemberUse {
  enum class Way { unqualified, through_object, as_value };
  Word word = 0;
  Way way = Way::unqualified;
  int arguments = 0;  // at most
};

class Mentions {
 public:
  virtual ~Mentions() = default;
  virtual void look_up(const NameLookup& lookup) = 0;
  // An unqualified call, which also looks in the namespaces of its arguments.
  virtual void call(Word word, bool plain) = 0;
  virtual void member(const MemberUse& use) = 0;
  // Where the class is known.
  virtual void exact_member(uint32_t declaration) = 0;
  virtual void enter(Space space, bool by_directive) = 0;
  virtual void literal(std::string_view suffix) = 0;
};

struct Reading {
  // Only its types matter, and only as names.
  bool outline = false;
  // Without what only a GPU runs or is bound by.
  bool host_only = false;
  // For a using-declaration: its name was only ever called.
  bool called = false;
};

// Passes over a class's member functions, which are declarations of their own.
void read_mentions(const UnitText& text, uint32_t declaration, const Reading& reading,
                   Mentions& mentions);

}  // namespace km

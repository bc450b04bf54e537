// The declarations of preprocessed C++: where each begins and ends, and what it declares.
// This is no parser. What it cannot tell for sure is `unknown`, which users must keep.
#pragma once

#include "formats/cxx_angles.hpp"

namespace km {

struct Declaration {
  enum class Kind {
    unknown,
    pragma,
    scope,      // `namespace a {` or `extern "C" {`; `body` is its closing brace
    directive,  // `using namespace a;` or `namespace a = b;`
    type,       // a class or an enumeration, with or without its definition
    alias,      // also a concept
    using_name,
    function,
    variable,
    assertion,
    instantiation,
  };
  static constexpr uint32_t kNone = UINT32_MAX;

  Kind kind = Kind::unknown;
  Span span;
  uint32_t scope = kNone;  // the index of the enclosing scope
  uint32_t owner = kNone;  // for a member function, that of the outermost class
  uint32_t home = kNone;   // and the opening brace of the innermost
  // The tokens that it declares; for a scope, the namespaces that it opens.
  std::vector<uint32_t> names;
  Span heads;       // `template <...>`
  Span qualifier;   // `a::b<c>::` before the name
  Span arguments;   // those of a specialisation, without the brackets
  Span parameters;  // likewise
  Span body;        // a function's starts at its member initialisers

  struct MemberType {
    Word name = 0;
    bool alias = false;
  };
  std::vector<MemberType> member_types;  // of a class, at any depth
  std::vector<Word> friends;             // the functions that it defines as such
  // For a class's definition: the tokens up to here and a `;` would declare it. Else 0.
  uint32_t head_end = 0;

  bool is_template : 1 = false;  // it has template parameters
  bool is_specialisation : 1 = false;
  bool is_special : 1 = false;  // an operator, a constructor or a destructor: used without its name
  bool is_enumeration : 1 = false;
  bool has_bases : 1 = false;
  bool initialises_member : 1 = false;  // a static one, perhaps at load time
  bool is_virtual : 1 = false;
  bool is_friend : 1 = false;
  bool is_inline : 1 = false;
  bool is_static : 1 = false;
  bool is_extern : 1 = false;
  bool is_const : 1 = false;
  bool is_constexpr : 1 = false;
  bool is_deduced : 1 = false;      // `auto`
  bool is_forced : 1 = false;       // it, or a member, is emitted or initialised even if unused
  bool opaque_members : 1 = false;  // it inherits constructors, or a member is `unknown`
  bool is_kernel : 1 = false;
  bool on_host : 1 = false;    // says so, with `__host__`
  bool on_device : 1 = false;  // a kernel, or a function or variable that device code can use

  bool specialises() const { return is_specialisation || kind == Kind::instantiation; }
  bool is_member() const { return owner != kNone; }
};

// In the order of the text, each class before its member functions; other members are not listed.
std::vector<Declaration> outline(const Tokens& tokens);

}  // namespace km

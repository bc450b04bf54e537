// The declarations of preprocessed C++: where each begins and ends, and what it declares.
// It resolves no name. What it cannot read for sure is `unknown`, which users must keep.
#pragma once

#include "cut/cxx_angles.hpp"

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
    variable,  // `T x(y);` counts as a function
    assertion,
    instantiation,
  };
  static constexpr uint32_t kNone = UINT32_MAX;

  Kind kind = Kind::unknown;
  Span span;
  uint32_t scope = kNone;  // the index of the enclosing scope
  uint32_t owner = kNone;  // for a member function or a friend, that of the outermost class
  // The tokens that it declares; for a scope, the namespaces that it opens.
  std::vector<uint32_t> names;
  Span heads;      // `template <...>`
  Span qualifier;  // `a::b<c>::` before the name
  Span body;       // a function's starts at its member initialisers

  bool is_template : 1 = false;  // it has template parameters, or lies in a class that has
  bool is_specialisation : 1 = false;
  bool is_special : 1 = false;  // an operator, a constructor or a destructor: used without its name
  bool is_constructor : 1 = false;
  bool is_virtual : 1 = false;  // it says so, or `override` or `final`
  bool is_friend : 1 = false;
  bool is_inline : 1 = false;
  bool is_static : 1 = false;
  bool is_constexpr : 1 = false;
  bool is_deduced : 1 = false;  // `auto`, unless a type follows the parameters
  bool is_forced : 1 = false;   // an attribute has it emitted even if unused
  bool is_kernel : 1 = false;
  bool on_host : 1 = false;    // it says so, with `__host__`
  bool on_device : 1 = false;  // a kernel, or a function or variable that device code can use

  bool is_member() const { return owner != kNone; }
  bool is_qualified() const { return !qualifier.empty() && kind != Kind::using_name; }
};

// In the order of the text, each class before its member functions; other members are not listed.
std::vector<Declaration> outline(const Tokens& tokens);

}  // namespace km

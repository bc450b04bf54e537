// What the tokens around a name show about its use, with no knowledge of what the name means.
#pragma once

#include "formats/cxx_outline.hpp"

namespace km {

// `f(a, b)`, with no argument in braces.
bool is_plain_call(const Tokens& tokens, uint32_t name);
// The `swap` of `using std::swap;`.
bool is_brought_in(const Tokens& tokens, uint32_t name);
// An upper bound for the arguments that follow. INT_MAX if there is none, or no call.
int most_arguments(const Tokens& tokens, uint32_t name);
// `Foo name;`, `Foo& name =` or a parameter of `d`, none of which an expression looks like.
bool declares_variable(const Tokens& tokens, const Declaration& d, uint32_t name);
bool declares_enumerator(const Tokens& tokens, const Declaration& d, uint32_t name);

// The `ms` of `10ms`, or the `sv` of `"a"sv`.
std::string_view literal_suffix(const Tokens& tokens, uint32_t literal);
// "operator<<", for an operator or a using-declaration of one.
std::string operator_name(const Tokens& tokens, const Declaration& d);
// The names of the operators in its `decltype`, `sizeof` and `requires` expressions.
Strings detected_operators(const Tokens& tokens, const Declaration& d);
// `template <class T> operator T()`.
bool converts_to_anything(const Tokens& tokens, const Declaration& d);
bool is_literal_operator(const Tokens& tokens, const Declaration& d);
// `Box(long) -> Box<char>;`, which is outlined as a function.
bool is_deduction_guide(const Tokens& tokens, const Declaration& d);

// Whether every class that it names may be incomplete.
bool only_names_types(const Tokens& tokens, const Declaration& d);

// A function's parameters, up to the first pack or the first with a default.
std::vector<Span> required_parameters(const Tokens& tokens, const Declaration& function);
size_t parameter_count(const Tokens& tokens, const Declaration& function);

}  // namespace km

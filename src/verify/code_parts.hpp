// Compiled code as named parts, each spelled so that equal code gives equal text wherever it lies
// in its file. Comparing two files is then comparing two sets of parts.
#pragma once

#include <map>
#include <set>

#include "base/text.hpp"

namespace km {

struct CodePart {
  std::string noun;    // "kernel", "variable", "section"
  std::string symbol;  // mangled; several parts may belong to one
  std::string content;
  // Whatever refers to it names it, so it may be missing from the other side. That is how unused
  // variables are set aside: the users of a used one would differ.
  bool optional = false;
};

// By a label that both sides agree on.
using CodeParts = std::multimap<std::string, CodePart>;

// "kernel `scale(float*)` differs", once for each symbol.
Strings part_differences(const CodeParts& built, const CodeParts& reference);

// Drops the module id from the names in `text`, and leaves them fit to demangle.
std::string without_module_id(std::string_view text);
std::string without_digits(std::string_view text);

}  // namespace km

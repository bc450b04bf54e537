// The declarations that name lookup could find from a given part of a text.
//
// Lookup needs a name, and a way into the namespace. So a declaration is out of reach unless kept
// text spells its name where lookup searches its namespace (sight.hpp), or calls that name without
// a qualifier. Such a call also searches the namespaces of its arguments' types, and those are
// among the namespaces in which something is kept.
//
// What is used without its name being spelled stays wherever its namespace or class does:
// operators, constructors, destructors, virtual functions and friends.
//
// The rule ignores hiding, types and arguments, and so keeps far more than is used.
#pragma once

#include "cut/sight.hpp"

namespace km {

// Each vector has an entry for every declaration. The result holds the `fixed` ones, and all that
// can be found from what it holds. An `emptied` body spells nothing.
std::vector<bool> needed_declarations(const UnitText& text, const Sight& sight,
                                      const std::vector<bool>& fixed,
                                      const std::vector<bool>& emptied);

}  // namespace km

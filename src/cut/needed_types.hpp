// The classes without which a specialisation or an overload cannot be chosen.
#pragma once

#include "cut/unit_text.hpp"

namespace km {

struct NeededType {
  // Its declarations. It exists if any of them is kept.
  std::vector<uint32_t> declarations;
  // An argument of another type might turn into it.
  bool convertible = false;
  // Not even one that turns into anything.
  bool exact = false;

  // `ostream` says nothing about whether `operator<<(ostream&, Tensor)` is of use.
  bool telling = true;
};

enum class Part {
  arguments,   // of a specialisation
  parameters,  // of a function, those without a default
  result,
};

std::vector<NeededType> needed_types(const UnitText& text, uint32_t declaration, Part part);

}  // namespace km

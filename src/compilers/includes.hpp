#pragma once

#include "base/text.hpp"

namespace km {

// The headers that a C or C++ text may ask for. Conditions and comments are ignored, so it errs
// on the side of too many.
struct Includes {
  Strings quoted;
  Strings angled;
  bool computed = false;  // `#include MACRO`
};

Includes scan_includes(std::string_view text);

}  // namespace km

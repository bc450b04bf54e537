#pragma once

#include "base/text.hpp"

namespace km {

// The headers that a C or C++ text may ask for. Conditions and comments are ignored, so it errs
// on the side of too many.
struct Includes {
  Strings quoted;
  Strings angled;
  bool computed = false;       // `#include MACRO`
  bool computed_test = false;  // `__has_include(MACRO)`, or a macro that stands for the test
};

// `tests_only` looks at `__has_include` alone, which is far quicker.
Includes scan_includes(std::string_view text, bool tests_only = false);

}  // namespace km

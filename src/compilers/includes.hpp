#pragma once

#include "base/text.hpp"

namespace km {

// The headers that a C or C++ text may ask for. Conditions and comments are ignored, so it errs
// on the side of too many.
struct Includes {
  Strings quoted;
  Strings angled;         // also the files of `.incbin`, which are searched for in the same way
  bool computed = false;  // `#include MACRO`
  bool computed_data = false;  // an `.incbin` whose file a macro names
};

Includes scan_includes(std::string_view text);
// What stands between two double quotes of a line, and could be a file's name.
Strings quoted_names(std::string_view text);

}  // namespace km

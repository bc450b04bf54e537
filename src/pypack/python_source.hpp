// Just enough of Python's grammar to see what a module imports and calls, without running it.
#pragma once

#include "base/text.hpp"

namespace km {

struct PythonImport {
  std::string module;  // "a.b", or ".a" if relative; `from . import a` gives ".a"
  unsigned line = 0;
  bool top_level = false;  // not under any `if`, `try` or `def`
};

// A call whose first argument is one plain string.
struct PythonCall {
  std::string function;  // as written: "torch.library.custom_op"
  std::string argument;  // between its quotes, with escapes as they are
  unsigned line = 0;
};

struct PythonSource {
  std::vector<PythonImport> imports;
  std::vector<PythonCall> calls;
};

// Takes any text.
PythonSource scan_python(std::string_view text);

}  // namespace km

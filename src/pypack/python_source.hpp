// Just enough of Python's grammar to see what a module imports, calls and assigns, without running
// it.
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

struct PythonAssignment {
  std::string variable;
  std::optional<std::string> text;  // if it is one plain string, at the top level
};

struct PythonSource {
  std::vector<PythonImport> imports;
  std::vector<PythonCall> calls;
  std::vector<PythonAssignment> assignments;
};

// Takes any text.
PythonSource scan_python(std::string_view text);

}  // namespace km

// What a Python interpreter has for a test run.
#pragma once

#include "base/process.hpp"
#include "compat/machine.hpp"

namespace km {

struct Python {
  fs::path executable;
  bool managed = false;
  std::string base;  // the installation behind a virtual environment
  Machine machine;
  Strings unmet;  // of the requirements that `probe_python` was given

  // For its processes, in whichever folder they start.
  Environment environment() const;
};

// Nothing if the program does not run.
std::optional<Python> probe_python(const fs::path& program, bool managed,
                                   const Strings& requirements);

// Puts `dir` first in a colon-separated variable.
void prepend_path(Environment& env, const std::string& name, const fs::path& dir);

}  // namespace km

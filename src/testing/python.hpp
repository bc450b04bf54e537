// What a Python interpreter has for a test run.
#pragma once

#include "base/process.hpp"
#include "formats/version.hpp"

namespace km {

struct Python {
  fs::path executable;
  bool managed = false;
  std::string base;  // the installation behind a virtual environment
  PythonVersion version;
  std::optional<Version> torch;
  // Of its Torch, and spelt as in Built.
  std::string backend;
  std::string compute;
  std::string abi;
  // The answers to the questions of `probe_python`.
  Strings unmet;
  bool takes_wheel = true;

  // For its processes, in whichever folder they start.
  Environment environment() const;
};

// Nothing if the program does not run.
std::optional<Python> probe_python(const fs::path& program, bool managed,
                                   const Strings& requirements, const Strings& wheel_tags);

// Puts `dir` first in a colon-separated variable.
void prepend_path(Environment& env, const std::string& name, const fs::path& dir);

}  // namespace km

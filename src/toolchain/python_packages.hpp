// Python packages with their dependencies, in a folder for the active python3's PYTHONPATH.
//
// One pin serves every Python and CPU, since a project's machines seldom have the same. It binds
// each package's version, and the SHA-256 of each wheel that it lists. A compiled package has a
// wheel for each Python and CPU, which joins the pin when it is first fetched.
#pragma once

#include "toolchain/store.hpp"

namespace km {

struct PythonPackages {
  fs::path dir;
  Pin pin;  // `locked`, and what this Python needs besides
};

// `name` is their key in the lock file.
PythonPackages ensure_python_packages(const Store& store, const std::string& name,
                                      const Strings& requirements, const Pin* locked);

}  // namespace km

// The virtual environments in KERNMILL_HOME. Their scripts hold their own path, so each is made
// in place, under a lock. A note is written last, and one that lacks it is never used.
#pragma once

#include "testing/suite_run.hpp"

namespace km {

struct Venv {
  std::string name;
  fs::path dir;
  bool whole = false;
  Strings requirements;

  fs::path python() const { return dir / "bin/python"; }
};

fs::path venv_home();
std::vector<Venv> list_venvs();
// Makes it from `base`, unless it is there.
Venv ensure_venv(const Python& base, const PackageList& packages);
void remove_venv(const Venv& venv);

}  // namespace km

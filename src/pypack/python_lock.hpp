// The lock files of Python projects: uv.lock, pylock.toml and poetry.lock.
#pragma once

#include "formats/document.hpp"
#include "pypack/pep508.hpp"

namespace km {

struct LockedPackage {
  std::string name;  // canonical
  std::string version;
  std::string index;  // its address or folder; empty for the default one
  Strings wheels;     // file names
  // The versions of what it requires, by name, where the format tells.
  std::map<std::string, std::string> dependencies;
  Value origin;
};

class PythonLock {
 public:
  // Tells the formats apart by their content. Throws InputError.
  explicit PythonLock(Value document);

  const Strings& extras() const { return extras_; }
  const Strings& groups() const { return groups_; }
  SpecifierSet python() const;
  // What an installer would take from it, with the environment's extras and groups.
  std::vector<LockedPackage> install(const MarkerEnvironment& environment) const;

 private:
  enum class Format { uv, pylock, poetry };

  Value document_;
  Format format_ = Format::uv;
  Strings extras_;  // canonical, like the groups
  Strings groups_;
};

}  // namespace km

// kernmill.lock: the exact packages behind each toolchain that a project has used.
#pragma once

#include <map>

#include "formats/document.hpp"

namespace km {

struct Package {
  std::string name;
  std::string version;
  std::string build;  // a conda build string, or a wheel's tags
  std::string sha256;
  bool operator==(const Package&) const = default;
};

struct Pin {
  std::string source;  // "conda", "pypi" or "archive"
  std::vector<Package> packages;
  bool operator==(const Pin&) const = default;
};

// By toolchain name, such as "cuda-13.0-linux-64".
using Lock = std::map<std::string, Pin>;

Lock parse_lock(const Value& document);
// Empty if there is no such file.
Lock read_lock(const fs::path& path);
std::string format_lock(const Lock& lock);

}  // namespace km

// A folder's tests and their settings. It needs no Project: a machine that only tests may have
// no build.toml and no sources.
#pragma once

#include "base/files.hpp"

namespace km {

// `[tool.kernmill.test]`, or the flags that replace its keys.
struct TestSettings {
  fs::path tests;
  std::string repo_id;
  std::string torch_index;  // `{compute}` stands for "cu126", "cpu" and so on
  Strings packages;         // flags add to these
};

struct Suite : TestSettings {
  fs::path root;
  std::string name;  // from build.toml, else the folder's
  // Of "torch" and "kernels", those that a test file imports unconditionally.
  Strings imports;
};

// Both throw InputError. For the first, the tests need not exist.
Suite read_suite(const fs::path& dir, const TestSettings& flags);
Suite load_suite(const fs::path& dir, const TestSettings& flags);

}  // namespace km

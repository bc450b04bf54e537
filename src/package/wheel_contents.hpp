// A wheel's files outside its .dist-info, from what was built and what the source tree has.
#pragma once

#include <set>

#include "base/process.hpp"
#include "package/wheel_writer.hpp"
#include "project/distribution.hpp"

namespace km {

struct WheelContents {
  // Each by its path in the wheel, and no path in both.
  std::map<std::string, WheelEntry> built;
  std::map<std::string, WheelEntry> from_tree;

  std::vector<WheelEntry> entries() const;
  // Libraries and programs.
  Strings native_files() const;
};

struct Hook {
  Strings argv;  // there is no hook if it is empty
  Environment env;
};

// `stage` holds the built files. A hook finds the whole wheel there, and may change it, or the
// tree: `made` gains what it writes there, by path from the root.
WheelContents gather_contents(const Distribution& distribution, const fs::path& stage,
                              const Hook& hook, std::set<std::string>& made);

// Throws unless each native file matches one of `patterns`, and each of `required` matches one.
void check_native_files(const Strings& files, const Strings& patterns, const Strings& required);

}  // namespace km

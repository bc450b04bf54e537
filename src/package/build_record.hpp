// `kernmill.json` in a wheel's .dist-info: what the wheel was built from. It travels with the
// wheel, so that whichever machine publishes it can tell a stale one and name its toolchains.
#pragma once

#include "formats/lockfile.hpp"
#include "package/lineage.hpp"

namespace km {

constexpr const char* kBuildRecord = "kernmill.json";

struct BuildRecord {
  std::string builder;  // kernmill's version
  std::string release;  // the version without the cell's label
  std::string variant;  // empty for a wheel that serves them all
  std::string commit;   // empty outside git
  bool dirty = false;
  Strings targets;
  Strings archs;
  Lineage lineage;
  // By "name@seal", with its packages; a host's is only named.
  std::map<std::string, Value> toolchains;

  std::string json() const;
  // Throws InputError about `name`.
  static BuildRecord parse(std::string_view text, const std::string& name);
};

Value pin_json(const Pin& pin);

}  // namespace km

#include "audit/settings.hpp"

#include "audit/finding.hpp"
#include "formats/document.hpp"

namespace km {

Strings allowed_codes(const fs::path& root) {
  if (root.empty() || !is_file(root / "pyproject.toml")) return {};
  const Value table =
      read_toml(root / "pyproject.toml").find("tool").find("kernmill").find("audit");
  table.allow_only({"allow"});
  return table.find("allow").choices(finding_code_names());
}

fs::path project_around(const fs::path& artifact) {
  // No deeper than build/VARIANT/library or dist/VARIANT/wheel.
  fs::path dir = fs::absolute(artifact).lexically_normal();
  if (!dir.has_filename()) dir = dir.parent_path();
  for (int level = 0; level <= 3; ++level, dir = dir.parent_path()) {
    if (is_file(dir / "pyproject.toml") || is_file(dir / "build.toml")) return dir;
  }
  return {};
}

}  // namespace km

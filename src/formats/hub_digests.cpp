#include "formats/hub_digests.hpp"

namespace km {

bool is_bytecode(std::string_view path) {
  return path.ends_with(".pyc") || path.starts_with("__pycache__/") || has(path, "/__pycache__/");
}

bool needs_digest(std::string_view path) {
  return !is_bytecode(path) && !is_one_of(path, {"metadata.json", "metadata.json.sigstore"});
}

Strings digest_faults(std::map<std::string, std::string> expected, const Strings& files,
                      const std::function<std::string(const std::string&)>& digest_of) {
  Strings faults;
  for (const std::string& path : files) {
    const auto listed = expected.extract(path);
    if (!needs_digest(path)) continue;
    if (listed.empty()) {
      faults.push_back(path + " is not listed");
    } else if (listed.mapped() != digest_of(path)) {
      faults.push_back(path + " is changed");
    }
  }
  for (const auto& [path, digest] : expected) {
    if (!is_bytecode(path)) faults.push_back(path + " is missing");
  }
  return faults;
}

}  // namespace km

#include "hub/metadata.hpp"

#include "base/utf8.hpp"
#include "formats/kernel_name.hpp"

namespace km {

std::string read_kernel_name(const Value& name) {
  if (!is_kernel_name(name.string()))
    name.fail("must be lower-case letters, digits and dashes", "");
  return name.string();
}

std::string read_kernel_id(const Value& id) {
  std::string text = id.string();
  if (text.empty() || !std::ranges::all_of(text, is_word_char))
    id.fail("must be an identifier", "");
  return text;
}

Dependency read_dependency(const Value& table) {
  Dependency dependency{.repository = table.find("repo-id").string()};
  if (!is_repository_id(dependency.repository))
    table.find("repo-id").fail("is not a repository", "write it as owner/name");
  if (const Value version = table.find("version")) {
    dependency.version = version.integer();
  } else {
    dependency.revision = table.find("revision").string();
  }
  return dependency;
}

bool is_native_library(std::string_view path) {
  const fs::path name = fs::path(path).filename();
  return has(name.native(), ".so.") ||
         is_one_of(name.extension().native(), {".so", ".pyd", ".dll", ".dylib"});
}

Digests read_digest_table(const Value& table) {
  Digests digests{.algorithm =
                      table.require("algorithm", "\"sha256\"").choice({"sha256", "sha512"})};
  for (const Value& file : table.require("files", "{}").entries()) {
    if (const std::string_view problem = member_path_problem(file.key()); !problem.empty())
      table.fail(fmt::format("lists {}, which {}", printable(file.key()), problem), "");
    digests.files[file.key()] = file.string();
  }
  return digests;
}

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

#include "project/distribution.hpp"

#include "base/embedded.hpp"
#include "base/error.hpp"
#include "base/process.hpp"
#include "base/url.hpp"
#include "base/utf8.hpp"
#include "project/build_toml.hpp"
#include "project/misspellings.hpp"
#include "project/source_tree.hpp"
#include "pypack/core_metadata.hpp"
#include "pypack/pep508.hpp"

namespace km {
namespace {

KernelDefaults read_kernel_defaults(const fs::path& file) {
  const Project project = parse_build_toml(read_toml(file));
  KernelDefaults kernel{.name = project.name,
                        .version = fmt::format("{}.0.0", project.version),
                        .license = project.license == "unknown" ? "" : project.license,
                        .source = project.source,
                        .package = project.python_dir(),
                        .endings = project.pyext};
  const Value names =
      parse_toml(embedded("build-toml.toml"), "build-toml.toml").find("package-names");
  for (const auto& [backend, dependencies] : project.dependencies) {
    for (const std::string& name : dependencies.python) {
      kernel.requirements[backend.empty() ? "all" : backend].push_back(
          names.find(name).string_or(name));
    }
  }
  return kernel;
}

void check_project_keys(const Distribution& distribution) {
  distribution.project().allow_only({"name",
                                     "version",
                                     "description",
                                     "readme",
                                     "requires-python",
                                     "license",
                                     "license-files",
                                     "authors",
                                     "maintainers",
                                     "keywords",
                                     "classifiers",
                                     "urls",
                                     "scripts",
                                     "gui-scripts",
                                     "entry-points",
                                     "dependencies",
                                     "optional-dependencies",
                                     "import-names",
                                     "import-namespaces",
                                     "dynamic"});
}

void check_dynamic(const Distribution& distribution) {
  Strings computable{"version", "dependencies", "optional-dependencies"};
  if (distribution.kernel) computable.emplace_back("license");
  for (const Value& item : distribution.project().find("dynamic").items()) {
    const std::string key = item.string();
    if (!contains(computable, key)) {
      const std::string hint = typo_hint(key, computable);
      item.fail(fmt::format("lists \"{}\", which kernmill does not compute", key),
                !hint.empty()
                    ? hint
                    : fmt::format("remove it there, and write `{} = ...` in [project]", key));
    }
    // Lists may have a static part, to which a backend appends.
    if (is_one_of(key, {"version", "license"}) && distribution.project().find(key)) {
      item.fail(fmt::format("lists \"{}\", which [project] also sets", key), "remove one of them");
    }
  }
}

std::string read_name(const Distribution& distribution) {
  if (!distribution.project() && distribution.kernel) return distribution.kernel->name;
  if (!distribution.project()) {
    distribution.project().fail("is missing",
                                "add a [project] table with a `name` and a `version`");
  }
  const Value name = distribution.project().require("name", "\"my-kernels\"");
  if (!is_valid_name(name.string())) {
    name.fail(fmt::format("cannot be \"{}\"", printable(name.string())),
              "use ASCII letters and digits, with `-`, `_` or `.` between them");
  }
  return name.string();
}

}  // namespace

Value Distribution::setting(std::string_view key) const {
  return pyproject.find("tool").find("kernmill").find(key);
}

bool Distribution::is_dynamic(std::string_view key) const {
  return !project() || contains(project().find("dynamic").strings(), key);
}

void Distribution::require_dynamic(std::string_view key, std::string_view cause) const {
  if (is_dynamic(key)) return;
  const Value dynamic = project().find("dynamic");
  Strings keys = dynamic.strings();
  keys.emplace_back(key);
  dynamic.fail(fmt::format("must list \"{}\", since {}", key, cause),
               fmt::format("write `dynamic = [\"{}\"]` in [project]{}", join(keys, "\", \""),
                           key == "version" && project().find(key)
                               ? ", and move the number to `base` in [tool.kernmill.version]"
                               : ""));
}

std::string Distribution::module() const { return escaped_name(name); }

const Strings& distribution_settings() {
  static const Strings keys{"package", "version", "dependencies", "sdist"};
  return keys;
}

void check_setting_keys(const Value& pyproject) {
  const Value settings = pyproject.find("tool").find("kernmill");
  settings.find("package").allow_only(
      {"packages", "files", "include", "exclude", "sources", "executable"});
  settings.find("version").allow_only({"from", "base", "scheme", "local-scheme", "fallback",
                                       "tag-prefix", "release-branches", "local", "file", "tag"});
  settings.find("sdist").allow_only({"include", "exclude"});
  for (const Value& patterns : settings.find("sdist").entries()) patterns.strings();
  settings.find("test").allow_only(
      {"tests", "packages", "repo-id", "torch-index", "windows", "macos"});
  for (const char* system : {"windows", "macos"}) settings.find("test").find(system).string_or("");
}

Distribution load_distribution(const fs::path& dir) {
  Distribution distribution{.root = project_root(dir)};
  if (const fs::path file = distribution.root / "pyproject.toml"; is_file(file)) {
    distribution.pyproject = read_toml(file);
  }
  if (const fs::path file = distribution.root / "build.toml"; is_file(file)) {
    distribution.kernel = read_kernel_defaults(file);
  }
  check_table_names(distribution.pyproject);
  check_project_keys(distribution);
  check_setting_keys(distribution.pyproject);
  check_dynamic(distribution);
  distribution.name = read_name(distribution);
  return distribution;
}

std::string read_path(const Value& value) {
  std::string path = fs::path(replace_all(value.string(), "\\", "/")).lexically_normal();
  if (path.empty()) value.fail("holds an empty path", "name a file or folder, or remove it");
  if (path.size() > 1 && path.ends_with('/')) path.pop_back();
  return path;
}

std::string read_named_text(const fs::path& file, const std::string& origin) {
  const auto fail = [&](std::string_view problem, const char* hint) {
    return InputError(fmt::format("{} names {}, which {}", origin,
                                  hide_secrets(display_path(file.lexically_normal())), problem),
                      hint);
  };
  if (!is_file(file)) throw fail("is not a file", "give its path from the file that names it");
  if (fs::file_size(file) > kMaxMetadataSize / 2) {
    throw fail("is too large for a text", "check that it is the right file");
  }
  const auto bytes = try_read_file(file);
  if (!bytes) throw fail("cannot be read", "check its permissions");
  const std::string text = decode_text(*bytes);
  if (!is_utf8(text) || has(text, std::string_view("\0", 1))) {
    throw fail("is not UTF-8 text", "save it as UTF-8");
  }
  return replace_all(replace_all(text, "\r\n", "\n"), "\r", "\n");
}

}  // namespace km

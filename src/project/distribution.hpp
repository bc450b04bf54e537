// A project as a Python distribution: `[project]`, with defaults from build.toml where that is
// missing, and the requirements that depend on the cell.
#pragma once

#include <map>

#include "formats/document.hpp"

namespace km {

// What a wheel is built for, as far as its version and metadata depend on that.
struct WheelFlavor {
  std::string backend;  // "cpu", "cuda", ...; empty for a wheel that serves them all
  std::optional<Version> cuda;
  std::optional<Version> torch;  // the release that is built against, such as 2.11.0
  bool cxx98 = false;
  bool python_only = false;  // though the project has targets

  // "cu128", or the backend.
  std::string backend_tag() const { return cuda ? "cu" + cuda->compact() : backend; }
};

// What a build.toml says about the distribution.
struct KernelDefaults {
  std::string name;
  std::string version;
  std::string license;
  std::string source;
  std::string package;                          // its folder
  Strings endings;                              // of the data files in it
  std::map<std::string, Strings> requirements;  // by backend; "all" for all
};

struct Distribution {
  fs::path root;
  Value pyproject;  // absent if there is no such file
  std::optional<KernelDefaults> kernel;
  std::string name;  // as written

  // `[project]`; absent if the metadata comes from build.toml.
  Value project() const { return pyproject.find("project"); }
  // A key of `[tool.kernmill]`.
  Value setting(std::string_view key) const;
  // Whether kernmill may compute this key of `[project]`.
  bool is_dynamic(std::string_view key) const;
  // Throws unless it may. `cause` completes "must list `key`, since ...".
  void require_dynamic(std::string_view key, std::string_view cause) const;
  // `[build-system]`'s backend; absent if it names none.
  Value backend() const { return pyproject.find("build-system").find("build-backend"); }
  // The name as Python spells it.
  std::string module() const;
};

constexpr const char* kBackend = "kernmill.backend";

// The keys of `[tool.kernmill]` that belong to the distribution.
const Strings& distribution_settings();

// Of the tables that only some commands read, so that any command finds a misspelt key. Throws
// InputError.
void check_setting_keys(const Value& pyproject);

// Reads the manifests in `dir`. Throws InputError.
Distribution load_distribution(const fs::path& dir);

// A path from a manifest, normalised, with `/` between its names.
std::string read_path(const Value& value);
// A file as UTF-8 with LF line ends. `origin` is what named it, as in "pyproject.toml:3: `key`".
std::string read_named_text(const fs::path& file, const std::string& origin);

}  // namespace km

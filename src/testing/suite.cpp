#include "testing/suite.hpp"

#include "base/error.hpp"
#include "base/glob.hpp"
#include "formats/document.hpp"
#include "formats/kernel_name.hpp"
#include "project/distribution.hpp"
#include "project/project.hpp"
#include "project/source_tree.hpp"
#include "pypack/pep508.hpp"
#include "pypack/python_source.hpp"

namespace km {
namespace {

constexpr const char* kRequirementHint = "write it like \"einops\" or \"scipy>=1.14\"";

void read_settings(const Value& table, Suite& suite) {
  if (const Value tests = table.find("tests")) suite.tests = suite.root / tests.string();
  suite.repo_id = table.find("repo-id").string_or(suite.repo_id);
  suite.torch_index = table.find("torch-index").string_or("");
  for (const Value& item : table.find("packages").items()) {
    if (!Requirement::parse(item.string())) item.fail("is not a requirement", kRequirementHint);
    suite.packages.push_back(item.string());
  }
}

void apply_flags(const TestSettings& flags, Suite& suite) {
  if (!flags.tests.empty()) suite.tests = fs::absolute(flags.tests);
  if (!flags.repo_id.empty()) suite.repo_id = flags.repo_id;
  if (!flags.torch_index.empty()) suite.torch_index = flags.torch_index;
  for (const std::string& package : flags.packages) {
    if (!Requirement::parse(package)) {
      throw InputError(fmt::format("--with cannot be \"{}\"", package), kRequirementHint);
    }
    append_new(suite.packages, {package});
  }
}

Strings imports_of(const fs::path& tests) {
  Strings found;
  const auto enter = [](const fs::path& dir) { return !is_tool_folder(dir) && !leads_back(dir); };
  for (const std::string& name : is_dir(tests) ? list_files(tests, enter) : Strings{tests}) {
    if (!name.ends_with(".py")) continue;
    const std::string text = read_text_if_any(tests / name);
    for (const PythonImport& import : scan_python(text).imports) {
      const std::string top = import.module.substr(0, import.module.find('.'));
      if (import.top_level && is_one_of(top, {"torch", "kernels"})) append_new(found, {top});
    }
  }
  return found;
}

}  // namespace

Suite read_suite(const fs::path& dir, const TestSettings& flags) {
  if (!is_dir(dir)) {
    throw InputError(fmt::format("{} is not a folder", dir.string()),
                     "name a project, or a folder that holds build/ or dist/, and tests/");
  }
  Suite suite;
  suite.root = fs::canonical(dir);
  suite.name = suite.root.filename();
  const bool singular = !is_dir(suite.root / "tests") && is_dir(suite.root / "test");
  suite.tests = suite.root / (singular ? "test" : "tests");
  if (is_file(suite.root / "build.toml")) {
    const Value general = read_toml(suite.root / "build.toml").find("general");
    suite.name = general.find("name").string_or(suite.name);
    suite.repo_id = general.find("hub").find("repo-id").string_or("");
  }
  if (is_file(suite.root / "pyproject.toml")) {
    const Value pyproject = read_toml(suite.root / "pyproject.toml");
    check_setting_keys(pyproject);
    read_settings(pyproject.find("tool").find("kernmill").find("test"), suite);
  }
  apply_flags(flags, suite);
  if (!suite.repo_id.empty() && !is_repository_id(suite.repo_id)) {
    throw InputError(fmt::format("the repository id cannot be \"{}\"", suite.repo_id),
                     "write it like OWNER/NAME");
  }
  return suite;
}

Suite load_suite(const fs::path& dir, const TestSettings& flags) {
  Suite suite = read_suite(dir, flags);
  if (!fs::exists(suite.tests)) {
    throw InputError(fmt::format("there are no tests in {}", display_path(suite.tests)),
                     "put the pytest files there, or name their folder with --tests");
  }
  suite.tests = fs::canonical(suite.tests);
  suite.imports = imports_of(suite.tests);
  return suite;
}

}  // namespace km

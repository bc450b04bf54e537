#include "project/project.hpp"

#include "project/build_toml.hpp"
#include "project/distribution.hpp"
#include "project/flag_paths.hpp"
#include "project/misspellings.hpp"
#include "project/settings.hpp"
#include "project/source_tree.hpp"

namespace km {
namespace {

void check_sources(const Project& project, const SourceGroup& table) {
  for (const Value& item : table.origin.find("src").items()) {
    const fs::path path = fs::path(replace_all(item.string(), "\\", "/")).lexically_normal();
    // We generate this one.
    if (is_file(project.root / path) || path == "torch-ext/registration.h") continue;
    if (project.generators.make(path.native())) continue;
    Strings siblings;
    for (const auto& name : folder_entries(project.root / path.parent_path())) {
      siblings.push_back(path.parent_path() / name);
    }
    std::string hint = typo_hint(path.string(), siblings);
    if (has(path.string(), "*")) {
      hint = "name each file: patterns are not expanded";
    } else if (hint.empty()) {
      hint = "paths are relative to the folder of build.toml";
    }
    item.fail(fmt::format("names {}, which is not a file", path.string()), hint);
  }
}

void check_files(const Project& project, const Value& manifest) {
  for (const SourceGroup& table : project.kernel.groups) {
    if (is_one_of(table.backend, {"", "cpu", "cuda"})) check_sources(project, table);
  }
  const Value name = manifest.find("general").find("name");
  const std::string dir = project.python_dir();
  if (!is_file(project.root / dir / "__init__.py")) {
    name.fail(fmt::format("is \"{}\", but {}/__init__.py does not exist", project.name, dir),
              "put the kernel's Python package there");
  }
  if (fs::exists(project.root / dir / project.module())) {
    name.fail(fmt::format("clashes with {}/{}", dir, project.module()),
              "rename that entry: loaders look for the kernel itself under this name");
  }
}

bool uses_kernmill(const Value& pyproject) {
  const Distribution distribution{.pyproject = pyproject};
  return pyproject.find("tool").find("kernmill") ||
         distribution.backend().string_or("") == kBackend;
}

// Its wheel would lack whatever its own build compiles.
[[noreturn]] void refuse_other_project(const fs::path& dir, const fs::path& root) {
  std::string hint =
      "`kernmill wheel` builds it with its own backend if it has a setup.py or a [build-system]; "
      "otherwise, and for other commands, describe its extensions in [tool.kernmill.targets]: see "
      "docs/setup-py.md";
  for (const std::string& name : folder_entries(root)) {
    if (!has(read_text_if_any(root / name / "pyproject.toml"), "[tool.kernmill")) continue;
    hint = fmt::format("did you mean {}?", display_path(root / name));
  }
  throw NoProject(fmt::format("there is no build.toml in {}, and no [tool.kernmill] in its "
                              "pyproject.toml",
                              dir.string()),
                  hint);
}

}  // namespace

std::string Project::python_dir() const { return extension_dir + "/" + module(); }

Dependencies Project::dependencies_of(const std::string& backend) const {
  Dependencies all;
  for (const auto& [scope, some] : dependencies) {
    if (!scope.empty() && scope != backend) continue;
    append_new(all.python, some.python);
    append(all.kernels, some.kernels);
  }
  return all;
}

std::vector<const SourceGroup*> Project::kernels_of(const std::string& backend) const {
  std::vector<const SourceGroup*> tables;
  for (const SourceGroup& table : kernel.tables()) {
    if (table.backend == backend) tables.push_back(&table);
  }
  return tables;
}

std::vector<const BinarySpec*> Project::binaries() const {
  std::vector<const BinarySpec*> all{&kernel};
  for (const BinarySpec& target : targets) all.push_back(&target);
  return all;
}

bool Project::has_target(BinaryKind kind) const {
  return std::ranges::find(targets, kind, &BinarySpec::kind) != targets.end();
}

bool Project::allows(const std::string& backend, const std::string& platform) const {
  const auto limit = platforms.find(backend);
  return limit == platforms.end() || contains(limit->second, platform);
}

Project load_project(const fs::path& dir) {
  const fs::path root = project_root(dir);
  const bool hub = is_file(root / "build.toml");
  const Value manifest = hub ? read_toml(root / "build.toml") : Value();
  const Value pyproject =
      is_file(root / "pyproject.toml") ? read_toml(root / "pyproject.toml") : Value();
  check_table_names(pyproject);
  Project project = hub ? parse_build_toml(manifest) : Project{.hub = false};
  project.root = root;
  if (!hub && !uses_kernmill(pyproject)) refuse_other_project(dir, root);
  if (!hub) project.name = pyproject.find("project").require("name", "\"my-kernels\"").string();
  project.pyproject = pyproject;
  apply_settings(pyproject, project);
  root_flag_paths(project);
  fill_target_defaults(project.targets);
  if (hub) check_files(project, manifest);
  return project;
}

Strings project_inputs(const Project& project) {
  Strings inputs;
  for (const BinarySpec* binary : project.binaries()) {
    for (const SourceGroup& group : binary->groups) {
      append(inputs, group.files);
      append(inputs, group.include);
    }
  }
  drop_repeats(inputs);
  std::erase_if(inputs, [&](const auto& path) { return !fs::exists(project.root / path); });
  return inputs;
}

bool is_source(const fs::path& path) {
  return is_one_of(path.extension().native(), {".c", ".cpp", ".cc", ".cxx", ".c++", ".C", ".cu"});
}

bool is_header(const fs::path& path) {
  return is_one_of(path.extension().native(),
                   {".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".ipp", ".tpp", ".def"});
}

PythonVersion python_version(const Value& value) {
  const bool suffixed = value.type() == Value::Type::string && value.string().ends_with('t');
  const auto python = PythonVersion::parse(suffixed ? value.string() : value.version().str());
  if (!python) {
    value.fail("is not a version of Python from 3.8 on",
               R"(write it like "3.12", or "3.14t" for a free-threaded one)");
  }
  return *python;
}

Version stable_abi_version(const Value& value) {
  if (value.version() < Version(2, 9)) {
    value.fail("is older than Torch's stable ABI", R"(write "2.9" or later)");
  }
  return value.version().series();
}

}  // namespace km

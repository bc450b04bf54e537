#include "project/project.hpp"

#include "base/error.hpp"
#include "project/build_toml.hpp"
#include "project/settings.hpp"

namespace km {
namespace {

void check_sources(const Project& project, const SourceTable& table) {
  for (const Value& item : table.origin.find("src").items()) {
    const fs::path path = replace_all(item.string(), "\\", "/");
    // We generate this one.
    if (is_file(project.root / path) || path == "torch-ext/registration.h") continue;
    Strings siblings;
    for (const auto& name : list_files(project.root / path.parent_path(), may_hold_sources)) {
      siblings.push_back(path.parent_path() / name);
    }
    std::string hint = suggest(path.string(), siblings);
    if (has(path.string(), "*")) {
      hint = "name each file: patterns are not expanded";
    } else if (!hint.starts_with("did you mean")) {
      hint = "paths are relative to the folder of build.toml";
    }
    item.fail(fmt::format("names {}, which is not a file", path.string()), hint);
  }
}

void check_files(const Project& project, const Value& manifest) {
  check_sources(project, project.binding);
  for (const SourceTable& table : project.kernels) {
    if (is_one_of(table.backend, {"cpu", "cuda"})) check_sources(project, table);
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

}  // namespace

std::string Project::python_dir() const {
  return (framework == Framework::tvm_ffi ? "tvm-ffi-ext/" : "torch-ext/") + module();
}

Dependencies Project::dependencies_of(const std::string& backend) const {
  Dependencies all;
  for (const auto& [scope, some] : dependencies) {
    if (!scope.empty() && scope != backend) continue;
    append_new(all.python, some.python);
    append(all.kernels, some.kernels);
  }
  return all;
}

std::vector<const SourceTable*> Project::kernels_of(const std::string& backend) const {
  std::vector<const SourceTable*> tables;
  for (const SourceTable& table : kernels) {
    if (table.backend == backend) tables.push_back(&table);
  }
  return tables;
}

Project load_project(const fs::path& dir) {
  const fs::path file = dir.filename() == "build.toml" ? dir : dir / "build.toml";
  if (!is_file(file)) {
    throw InputError(
        fmt::format("there is no build.toml in {}", dir.string()),
        "name a project's folder, or start one with `kernmill init --name OWNER/NAME`");
  }
  const fs::path root = fs::canonical(fs::absolute(file).parent_path());
  const Value manifest = read_toml(root / "build.toml");
  Project project = parse_build_toml(manifest);
  project.root = root;
  if (is_file(root / "pyproject.toml")) apply_settings(read_toml(root / "pyproject.toml"), project);
  check_files(project, manifest);
  return project;
}

Strings python_files(const Project& project, bool compiled) {
  Strings files = list_files(project.root / project.python_dir(), [](const fs::path& dir) {
    return !is_one_of(dir.filename().native(), {"__pycache__", ".git"});
  });
  std::erase_if(files, [&](const std::string& file) {
    if (file.ends_with(".pyc") || (compiled && file.ends_with(".pyi"))) return true;
    return !file.ends_with(".py") && std::ranges::none_of(project.pyext, [&](const auto& ending) {
      return file.ends_with("." + ending);
    });
  });
  return files;
}

bool may_hold_sources(const fs::path& dir) {
  const std::string name = dir.filename();
  return !name.starts_with('.') &&
         !is_one_of(name, {"build", "dist", "result", "__pycache__", "node_modules"}) &&
         !is_file(dir / "pyvenv.cfg") && !is_file(dir / "CACHEDIR.TAG") &&
         !is_dir(dir / "conda-meta") && !is_file(dir / "metadata.json") &&
         !is_file(dir / "kernmill.lock");
}

}  // namespace km

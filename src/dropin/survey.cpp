#include "dropin/survey.hpp"

#include "dropin/folder_copy.hpp"
#include "pypack/core_metadata.hpp"
#include "pypack/pep508.hpp"

namespace km {
namespace {

void read_build_system(const Value& system, Survey& survey) {
  survey.backend = system.find("build-backend").string_or("setuptools.build_meta:__legacy__");
  survey.backend_path = system.find("backend-path").strings();
  for (const Value& item : system.find("requires").items()) {
    const auto requirement = Requirement::parse(item.string());
    if (!requirement) item.fail("is no requirement", "write it like \"setuptools>=64\"");
    survey.uses_torch |= canonical_name(requirement->name) == "torch";
    survey.requirements.push_back(item.string());
  }
  if (!system.find("build-backend")) append_new(survey.requirements, {"setuptools", "wheel"});
}

// The first `name="..."` from the call of `setup` on.
std::string name_in_script(std::string_view script) {
  const std::string text = replace_all(replace_all(script, " ", ""), "'", "\"");
  constexpr std::string_view kKey = "name=\"";
  const size_t at = text.find(kKey, text.find("setup("));
  if (at == std::string::npos) return {};
  const size_t start = at + kKey.size();
  return text.substr(start, text.find('"', start) - start);
}

std::string folder_name_of(const fs::path& root, const Value& pyproject, std::string_view script) {
  std::string name = pyproject.find("project").find("name").string_or("");
  if (name.empty()) name = CoreMetadata::parse(read_text_if_any(root / "PKG-INFO")).get("Name");
  if (name.empty()) name = name_in_script(script);
  name = lower(name).substr(0, 64);
  std::ranges::replace_if(name, [](char c) { return !is_word_char(c) && c != '-'; }, '_');
  return name.empty() ? "unnamed" : name;
}

// A script may choose the class first and call it later, or import it and never use it.
bool uses_cuda_extension(std::string_view line) {
  const std::string_view code = trim(line.substr(0, line.find('#')));
  return has(code, "CUDAExtension(") ||
         (has(code, "CUDAExtension") && has_any(code, {"=", "return "}));
}

}  // namespace

Survey survey_project(const fs::path& root) {
  const Value pyproject =
      is_file(root / "pyproject.toml") ? read_toml(root / "pyproject.toml") : Value();
  const std::string setup = read_text_if_any(root / "setup.py");
  Survey survey{.name = folder_name_of(root, pyproject, setup)};
  read_build_system(pyproject.find("build-system"), survey);
  const Value project = pyproject.find("project");
  survey.limits = limits_of(project.find("requires-python").string_or(""),
                            project.find("dependencies").strings());
  survey.scripts = setup + read_text_if_any(root / "pyproject.toml");
  for (const std::string& name : files_in_reach(root)) {
    survey.has_cuda_files |= name.ends_with(".cu");
    if (fs::path(name).filename() == "CMakeLists.txt") {
      survey.scripts += read_text_if_any(root / name);
    } else if (!setup.empty() && name.ends_with(".py") && name != "setup.py") {
      // setup.py may leave its work to a module.
      const std::string text = read_text_if_any(root / name);
      if (has(text, "cpp_extension") && has_any(text, {"CUDAExtension", "CppExtension"}))
        survey.scripts += text;
    }
  }
  survey.uses_torch |=
      has_any(survey.scripts, {"import torch", "from torch", "find_package(Torch"});
  survey.uses_cuda =
      survey.has_cuda_files || std::ranges::any_of(lines(survey.scripts), uses_cuda_extension);
  return survey;
}

Project project_for(const Survey& survey, const fs::path& root) {
  const std::string& name = survey.name;
  BinarySpec module{.name = name,
                    .kind = survey.uses_torch ? BinaryKind::torch : BinaryKind::python,
                    .module = name,
                    .cuda = true,
                    .backends = {"cpu", "cuda"}};
  module.main().files = {"host.cpp", "device.cu"};
  return {.root = root,
          .hub = false,
          .name = name,
          .backends = module.backends,
          .framework = survey.uses_torch ? Framework::torch : Framework::noarch,
          .targets = {module},
          .matrix = {.backends = {survey.uses_cuda ? "cuda" : "cpu"}}};
}

}  // namespace km

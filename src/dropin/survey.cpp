#include "dropin/survey.hpp"

#include "pypack/pep508.hpp"

namespace km {
namespace {

void read_build_system(const fs::path& root, Survey& survey) {
  const Value system = is_file(root / "pyproject.toml")
                           ? read_toml(root / "pyproject.toml").find("build-system")
                           : Value();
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

}  // namespace

Survey survey_project(const fs::path& root) {
  Survey survey;
  read_build_system(root, survey);
  const std::string setup = read_text_if_any(root / "setup.py");
  survey.scripts = setup + read_text_if_any(root / "pyproject.toml");
  for (const std::string& name :
       list_files(root, [](const fs::path& dir) { return dir.filename() != ".git"; })) {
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
  survey.uses_torch |= has_any(setup, {"import torch", "from torch"}) ||
                       has_any(survey.scripts, {"find_package(Torch", "utils.cpp_extension",
                                                "utils import cpp_extension"});
  survey.uses_cuda = survey.has_cuda_files || has(survey.scripts, "CUDAExtension(");
  return survey;
}

Project project_for(const Survey& survey, const std::string& name, const fs::path& root) {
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

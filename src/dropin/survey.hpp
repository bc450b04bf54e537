// What can be told of a project with no manifest from its files, before any of it runs.
#pragma once

#include "dropin/limits.hpp"
#include "project/project.hpp"

namespace km {

struct Survey {
  std::string name;     // as far as it can be told, and fit for a folder
  std::string backend;  // as `build-backend` spells it
  Strings backend_path;
  Strings requirements;
  std::string scripts;  // the text of its setup.py, CMakeLists.txt and the like
  Limits limits;        // those of its pyproject.toml
  bool has_cuda_files = false;
  bool uses_cuda = false;
  bool uses_torch = false;
};

// Throws InputError.
Survey survey_project(const fs::path& root);

// Stands for it in the planner: one extension module, whose cells are those of the whole.
Project project_for(const Survey& survey, const fs::path& root);

}  // namespace km

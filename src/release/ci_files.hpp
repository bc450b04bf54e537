// The files that `ci github` writes: the workflows and, unless pip is to install kernmill, the
// program itself, which no index has.
#pragma once

#include "base/files.hpp"
#include "publish/workflow.hpp"

namespace km {

struct CiFile {
  fs::path path;
  std::string due;
  std::string present;  // empty if there is no such file
  bool is_program = false;

  bool is_stale() const { return present != due; }
};

using CiFiles = std::vector<CiFile>;

// Writes nothing. `command` is the one that renews them.
CiFiles ci_files(const fs::path& repository, const WorkflowProject& project,
                 const WorkflowOptions& options, const Strings& command);

// Throws InputError if writing would lose a user's work.
void refuse_edited(const CiFiles& files, const WorkflowProject& project);
void write_ci_files(const CiFiles& files);

}  // namespace km

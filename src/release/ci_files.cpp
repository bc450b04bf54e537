#include "release/ci_files.hpp"

#include "base/error.hpp"
#include "base/machine.hpp"
#include "base/user_files.hpp"
#include "publish/workflow_signature.hpp"
#include "release/ci_project.hpp"

namespace km {

CiFiles ci_files(const fs::path& repository, const WorkflowProject& project,
                 const WorkflowOptions& options, const Strings& command) {
  CiFiles files;
  if (options.install.empty()) {
    const fs::path path = repository / kWorkflowFolder / ("kernmill-" + host_cpu());
    files.push_back({path, read_file(own_program()), try_read_file(path).value_or(""), true});
  }
  for (const auto& [name, body] : github_workflows(project, options)) {
    const fs::path path = repository / ".github/workflows" / name;
    // git may have checked it out with other line ends.
    files.push_back(
        {path, sign_workflow(body, command), replace_all(read_text_if_any(path), "\r\n", "\n")});
  }
  return files;
}

void refuse_edited(const CiFiles& files, const WorkflowProject& project) {
  for (const CiFile& file : files) {
    if (file.is_program || !fs::exists(file.path) || is_untouched_workflow(file.present)) continue;
    throw InputError(
        fmt::format("{} has been edited, or is not kernmill's", display_path(file.path)),
        fmt::format("--force replaces it; steps of your own belong in {}",
                    steps_file(project.name)));
  }
}

void write_ci_files(const CiFiles& files) {
  for (const CiFile& file : files) {
    if (file.is_stale()) save_file(file.path, file.due);
  }
}

}  // namespace km

// The files that a build writes beside its artifacts: the report, timings and the editor's
// database.
#pragma once

#include "pipeline/workspace.hpp"

namespace km {

// Absolute, with links followed as far as they lead.
fs::path resolved(const fs::path& path);
fs::path build_folder(const BuildOptions& options, const Project& project);

// Why the file would end up in an artifact; empty if it would not.
std::string side_file_obstacle(const fs::path& file, const BuildOptions& options,
                               const std::list<PlannedProject>& projects);
// Throws InputError if `--report` names what it may not write.
void claim_report(const BuildOptions& options, const std::list<PlannedProject>& projects);
// False, with a warning, if a compile_commands.json is another tool's.
bool may_write_databases(const std::list<PlannedProject>& projects);

}  // namespace km

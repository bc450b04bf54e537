// GitHub Actions workflows, from the templates in data/workflows.
#pragma once

#include <map>

#include "base/text.hpp"
#include "project/publish_settings.hpp"

namespace km {

// From the repository's root. It holds the program that the jobs run, and users' own steps.
constexpr const char* kWorkflowFolder = ".github/kernmill";

// A platform whose job builds a CMake export.
struct ExportPlatform {
  std::string job;     // also its name for --platforms
  std::string system;  // its name for --untested, and for a user's steps
  std::string cpu;
  std::string os;   // as a variant's name ends
  std::string gpu;  // its backend besides "cpu"
  std::string title;
  std::string runner;
  std::string variable;  // that names another runner
};

const std::vector<ExportPlatform>& export_platforms();
const ExportPlatform& export_platform(std::string_view job);

// One run of such a job.
struct PlatformCell {
  std::string name;  // like "torch212-cu130"
  std::string backend;
  std::string python;
  Strings packages;         // for pip; a bare "torch" comes first, and is for the user to spell out
  std::string cuda;         // "13.0"
  std::string torch_build;  // "cu130", if Torch must come from the user's index
};

// By job.
using PlatformCells = std::map<std::string, std::vector<PlatformCell>>;

// Where a project lies in the repository that gets its workflows. Paths are from that one's root.
struct WorkflowPlace {
  std::string dir;     // with a final slash; empty for the root
  Strings submodules;  // that it needs, if it lies in one itself
  Strings paths;       // patterns for all that a build reads
};

// What the project and its matrix decide.
struct WorkflowProject {
  std::string name;
  WorkflowPlace place;
  bool hub = false;
  bool has_targets = false;
  bool compiled = false;
  bool locked = false;
  bool has_tests = false;
  bool has_sdist = false;  // one can be made, and a destination takes it
  bool uses_lfs = false;
  std::map<std::string, Strings> backends;  // by CPU
  Strings other_backends;                   // with a Python-only wheel, and no job to test it
  Strings cuda_variants;                    // "cu130"
  Strings tags;                             // patterns for those that its versions have
  bool names_tags = false;                  // its manifest spells them
  PublishSettings publish;
  Strings hosts;  // that its files send tokens to
  PlatformCells platforms;
  std::map<std::string, std::string> platform_tests;  // their path, by system
  Strings test_packages;
  Strings cuda_packages;                     // of conda-forge
  std::map<std::string, std::string> steps;  // the user's: see workflow_steps.hpp
};

// The flags of `ci github`.
struct WorkflowOptions {
  Strings to;
  Strings platforms;
  unsigned shards = 4;
  unsigned build_shards = 1;
  std::string runner = "ubuntu-24.04";
  std::string gpu_runner;
  Strings untested;  // as for `kernmill test`
  Strings branches;
  Strings paths;       // "auto" stands for the project's
  Strings release_on;  // "tag", "release" and "call"
  Strings tags;
  bool attest = false;
  unsigned timeout = 360;   // minutes
  unsigned retention = 14;  // days
  std::string install;      // empty if the repository carries the program
  std::string index_branch = "gh-pages";
};

// Those that the Release workflow has the permissions for.
Strings workflow_destinations(const WorkflowProject& project, const WorkflowOptions& options);

// The systems and backends whose builds no job tests, although the project has tests. They fail a
// release.
Strings unexcused_builds(const WorkflowProject& project, const WorkflowOptions& options);

// By file name. Throws InputError for a text that would not stay text in a workflow.
std::map<std::string, std::string> github_workflows(const WorkflowProject& project,
                                                    const WorkflowOptions& options);

}  // namespace km

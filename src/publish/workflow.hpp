// GitHub Actions workflows, from the templates in data/workflows.
#pragma once

#include <map>

#include "base/text.hpp"
#include "project/publish_settings.hpp"

namespace km {

// The language of data/workflows. `@KEY@` is a value. A line `#use NAME` is another template, and
// `#if KEY` or `#if !KEY` keeps the lines up to its `#end` if the value is not, or is, empty.
using WorkflowValues = std::map<std::string, std::string, std::less<>>;

// Values go in as they are, and are not searched for keys in turn.
std::string render_workflow(std::string_view name, const WorkflowValues& values);

// One job on Windows or macOS.
struct PlatformCell {
  std::string name;  // like "torch212-cu130"
  std::string backend;
  std::string python;
  Strings packages;         // for pip
  std::string cuda;         // "13.0"
  std::string torch_build;  // "cu130", if Torch must come from the user's index
};

// What the project and its matrix decide.
struct WorkflowProject {
  std::string name;
  std::string dir;  // from the repository's root, with a final slash; empty for the root
  bool hub = false;
  bool has_targets = false;
  bool compiled = false;
  bool locked = false;
  bool has_tests = false;
  bool uses_lfs = false;
  std::map<std::string, Strings> backends;  // by CPU
  Strings cuda_variants;                    // "cu130"
  PublishSettings publish;
  Strings hosts;                                               // that its files send tokens to
  std::map<std::string, std::vector<PlatformCell>> platforms;  // by "windows" or "macos"
  Strings cuda_packages;                                       // of conda-forge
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
  unsigned timeout = 360;   // minutes
  unsigned retention = 14;  // days
  std::string install;
  std::string index_branch = "gh-pages";
};

// By file name. Throws InputError for a text that would not stay text in a workflow.
std::map<std::string, std::string> github_workflows(const WorkflowProject& project,
                                                    const WorkflowOptions& options);

// Puts lines in front that say how it was made, and that show later whether it was edited.
std::string sign_workflow(const std::string& text, const Strings& command);
bool is_untouched_workflow(std::string_view text);

}  // namespace km

// The parts that workflow.cpp puts together. Each takes the values of its workflow, adds its own,
// and renders a template.
#pragma once

#include "publish/workflow.hpp"
#include "publish/workflow_template.hpp"

namespace km::workflow {

struct Context {
  const WorkflowProject& project;
  const WorkflowOptions& options;
  Strings to;

  bool on_linux() const { return !project.backends.empty(); }
  bool sends_to(const char* name) const { return contains(to, name); }
  bool releases_on(const char* event) const { return contains(options.release_on, event); }
};

struct Job {
  std::string name;
  std::string text;
};

using Jobs = std::vector<Job>;

Strings names_of(const Jobs& jobs);

// What a job installs: kernmill, and `tool` if one is named.
Values install_values(const Context& context, const std::string& tool = "");

// workflow_triggers.cpp. `jobs` is the text below the head, whose secrets a caller may pass.
std::string build_head(const Context& context, const Values& values, const std::string& jobs);
std::string release_head(const Context& context, const Values& values, const std::string& jobs);
// For the jobs of a release that a tag may have started.
Values event_values(const Context& context);

// workflow_tests.cpp
Jobs test_jobs(const Context& context, const Values& values);
// Steps that fail a release at once if it could not be tested.
std::string test_guards(const Context& context);

// workflow_platforms.cpp. The last job has the results of all.
Jobs platform_jobs(const Context& context, const Values& values);
// Those that install and test the wheels of that last job.
Jobs platform_test_jobs(const Context& context, const Values& values);

// workflow_publish.cpp. They wait for `needs`.
Jobs publish_jobs(const Context& context, const Values& values, Strings needs);

}  // namespace km::workflow

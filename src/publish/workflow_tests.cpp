// The jobs that test what was built, and the machines that they need.
#include "publish/workflow_parts.hpp"

namespace km::workflow {
namespace {

struct TestPlace {
  std::string cpu;
  std::string backend;

  // Empty for the CPU variants for x86_64, which alone GitHub's own runner serves.
  std::string variable() const {
    if (backend != "cuda" && cpu == "x86_64") return {};
    return fmt::format("KERNMILL_{}_RUNNER{}", backend == "cuda" ? "GPU" : "CPU",
                       cpu == "x86_64" ? "" : "_AARCH64");
  }
};

std::vector<TestPlace> test_places(const WorkflowProject& project, const Strings& untested) {
  std::vector<TestPlace> places;
  for (const auto& [cpu, backends] : project.backends) {
    for (const std::string& backend : backends) {
      if (project.has_tests && !contains(untested, cpu) && !contains(untested, backend))
        places.push_back({cpu, backend});
    }
  }
  return places;
}

Values test_values(const TestPlace& place, const WorkflowOptions& options) {
  const std::string variable = place.variable();
  const std::string label = when(variable == "KERNMILL_GPU_RUNNER", options.gpu_runner);
  return {{"CPU", place.cpu},
          {"BACKEND", place.backend},
          {"VARIABLE", variable},
          {"LABEL", label},
          {"EXCUSE", place.cpu == "x86_64" ? place.backend : place.cpu},
          {"RUNS_ON", variable.empty() ? WorkflowOptions().runner
                                       : fmt::format("${{{{ vars.{}{} }}}}", variable,
                                                     when(!label.empty(), " || '" + label + "'"))}};
}

}  // namespace

Jobs test_jobs(const Context& context, const Values& values) {
  const bool release = values.contains("RELEASE");
  Jobs jobs;
  for (const TestPlace& place :
       test_places(context.project, release ? context.options.untested : Strings{})) {
    Values own = test_values(place, context.options);
    own["SUFFIX"] = when(!release, "-" + place.cpu);
    jobs.push_back({fmt::format("test-{}-{}", place.backend, place.cpu),
                    render("test_job", plus(own, values))});
  }
  return jobs;
}

std::string test_guards(const Context& context) {
  const Strings& untested = context.options.untested;
  Strings steps;
  for (const TestPlace& place : test_places(context.project, untested)) {
    const Values values = test_values(place, context.options);
    if (!values.at("VARIABLE").empty() && values.at("LABEL").empty())
      steps.push_back(render("need_runner", values));
  }
  for (const std::string& system : unexcused_builds(context.project, context.options))
    steps.push_back(render("need_excuse", {{"SYSTEM", system}}));
  return join(steps, "");
}

}  // namespace km::workflow

namespace km {

Strings unexcused_builds(const WorkflowProject& project, const WorkflowOptions& options) {
  if (!project.has_tests) return {};
  Strings names = project.other_backends;
  for (const auto& [job, cells] : project.platforms)
    append_new(names, {export_platform(job).system});
  std::erase_if(names, [&](const std::string& name) {
    return contains(options.untested, name) || project.platform_tests.contains(name);
  });
  return names;
}

}  // namespace km

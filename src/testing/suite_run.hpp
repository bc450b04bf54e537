// Which builds to test, and where each can run. Decides from values alone.
#pragma once

#include "project/project.hpp"
#include "testing/built.hpp"
#include "testing/python.hpp"
#include "testing/suite.hpp"

namespace km {

struct TestSelection {
  Axes axes;
  Strings variants;
  bool strict = false;  // each selected build must run
  Strings untested;     // but for those of these backends, CPUs, CUDA versions or names
};

// One run of a suite: a build that serves several Torch or Python versions has one for each
// that is named.
struct SuiteRun {
  std::string name;
  Built built;
  std::optional<Version> named_torch;
  std::optional<SpecifierSet> torch;
  std::optional<PythonVersion> python;
  Strings requirements;   // but for Torch
  std::string staleness;  // completes "it ..."; empty if it is of the present sources
};

// Why something cannot run, and the way out.
struct Obstacle {
  std::string reason;
  std::string hint;
};

bool is_named(const Built& built, const std::string& name);
std::vector<SuiteRun> plan_runs(const std::vector<Built>& all, const TestSelection& selection,
                                const Suite& suite);

// `gpus` is absent if GPUs are no concern.
std::optional<Obstacle> machine_obstacle(const Built& built, const std::optional<Archs>& gpus);
// These two complete "python3 ...", and are empty if it fits. The first leaves packages aside.
std::string interpreter_misfit(const SuiteRun& suite_run, const Python& python);
std::string misfit(const SuiteRun& suite_run, const Python& python);

// What to install for a run.
struct PackageList {
  std::string torch;  // a requirement, or empty
  std::string torch_index;
  Strings others;
};

// Set if the Torch that pip would install is known not to fit.
std::optional<Obstacle> index_obstacle(const SuiteRun& suite_run, const std::string& torch_index);
PackageList packages_for(const SuiteRun& suite_run, const std::string& torch_index);

}  // namespace km

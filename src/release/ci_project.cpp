#include "release/ci_project.hpp"

#include "base/console.hpp"
#include "base/utf8.hpp"
#include "package/sdist.hpp"
#include "project/checkout.hpp"
#include "project/misspellings.hpp"
#include "project/release_tags.hpp"
#include "publish/secrets.hpp"
#include "publish/workflow_steps.hpp"
#include "pypack/pep508.hpp"
#include "release/ci_platforms.hpp"
#include "release/ci_repository.hpp"
#include "testing/suite.hpp"

namespace km {
namespace {

// It becomes part of file names, YAML and shell commands.
std::string workflow_name(const std::string& name) {
  if (!is_valid_name(name)) {
    throw InputError(
        fmt::format("the project's name cannot stand in a workflow: {}", printable(name)),
        "set `name` in [project] of pyproject.toml, with only letters, digits and `-_.`");
  }
  return replace_all(replace_all(lower(name), "_", "-"), ".", "-");
}

void add_linux_cells(const Matrix& matrix, WorkflowProject& facts) {
  for (const Cell& cell : matrix.cells) {
    facts.compiled = facts.compiled || cell.compiled();
    // Every job that builds wheels makes those with only Python, so they need no job of their own.
    const std::string& cpu =
        cell.python_only() ? matrix.cells.front().variant.cpu : cell.variant.cpu;
    Strings& backends = facts.backends[cpu.empty() ? "x86_64" : cpu];
    const std::string backend = cell.variant.backend.empty() ? "cpu" : cell.variant.backend;
    if (is_one_of(backend, {"cpu", "cuda"})) {
      append_new(backends, {backend});
    } else if (cell.python_only()) {
      facts.other_backends.push_back(backend);
    }
    if (const auto& cuda = cell.needs.cuda) {
      append_new(facts.cuda_variants, {fmt::format("cu{}{}", cuda->major(), cuda->minor())});
    }
  }
  std::ranges::sort(facts.cuda_variants);
}

// Those jobs have no kernmill, and install a wheel with pip.
void add_platform_tests(const Project& project, const Value& settings, const Strings& destinations,
                        WorkflowProject& facts) {
  for (const ExportPlatform& platform : export_platforms()) {
    const Value tests = settings.find(platform.system);
    if (!tests) continue;
    const fs::path path = project.root / tests.string();
    if (!stays_inside(tests.string()) || (!is_file(path) && !is_dir(path))) {
      const std::string hint = path_hint(project.root, tests.string());
      tests.fail("is no file or folder of the project",
                 hint.empty() ? "give the tests' path from the project's root" : hint);
    }
    if (destinations == Strings{"hub"})
      tests.fail("is for wheels, and the Hub takes none", "remove it, or add a destination");
    facts.platform_tests[platform.system] = tests.string();
    facts.test_packages = read_suite(project.root, {}).packages;
  }
}

// A project that cannot have one is still built and tested.
bool can_make_sdist(const Project& project, const Distribution& distribution) try {
  sdist_contents(project, distribution, {.version = "0"}, project.root / "dist");
  return true;
} catch (const InputError& error) {
  console::warning(
      fmt::format("no job makes an sdist, and a release that takes one fails: {}", error.what()));
  return false;
}

}  // namespace

std::string steps_file(const std::string& name) {
  return fmt::format("{}/{}-steps.yml", kWorkflowFolder, name);
}

WorkflowProject workflow_project(const std::list<PlannedProject>& planned,
                                 const fs::path& repository, const WorkflowOptions& options) {
  const PlannedProject& own = planned.front();
  const Project& project = own.project;
  const fs::path& root = project.root;
  const Value settings = project.pyproject.find("tool").find("kernmill");
  WorkflowProject facts{
      .name = workflow_name(project.name),
      .place = workflow_place(project, repository),
      .hub = project.hub,
      .has_targets = !project.targets.empty(),
      .locked = is_file(root / "kernmill.lock"),
      .has_tests =
          settings.find("test").find("tests") || is_dir(root / "tests") || is_dir(root / "test"),
      .uses_lfs = !git_records(root, {"ls-files", "-z", ":(attr:filter=lfs)", ":!build"}).empty(),
      .publish = parse_publish_settings(settings.find("publish")),
      .platforms = platform_cells(own, options.platforms),
      .cuda_packages = windows_cuda_packages(own.table)};
  if (facts.platforms.empty()) require_cells(planned);
  add_linux_cells(own.matrix, facts);

  const Distribution distribution = load_distribution(root);
  facts.tags = release_tag_patterns(distribution);
  facts.names_tags = names_its_tags(distribution);
  PublishSettings served = facts.publish;
  served.to = workflow_destinations(facts, options);
  add_platform_tests(project, settings.find("test"), served.to, facts);
  // Whoever reviews the workflow sees them, and a later change to the manifest cannot add one.
  facts.hosts = hosts_named_by_project(served, root);
  facts.has_sdist = wants_sdist(served) && can_make_sdist(project, distribution);
  if (const fs::path file = repository / steps_file(facts.name); fs::exists(file))
    facts.steps = parse_workflow_steps(read_text(file), display_path(file));
  return facts;
}

}  // namespace km

#include "testing/load_check.hpp"

#include "base/console.hpp"
#include "base/error.hpp"
#include "base/locks.hpp"
#include "base/machine.hpp"
#include "formats/document.hpp"
#include "testing/tester.hpp"

namespace km {
namespace {

// Other kernels would have to come from the Hub.
bool stands_alone(const Built& built) {
  const fs::path file = built.path / "metadata.json";
  return read_json(file).find("kernel-depends").items().empty();
}

// False if it needs the driver, which a build machine may well lack.
bool import_variant(const Suite& suite, const Built& built, const Python& python) {
  const ScratchDir scratch(fs::temp_directory_path());
  const Exit exit =
      run({.argv = {python.executable, "-c", "import kernmill_build; kernmill_build.load()"},
           .env = put_under_test(suite, built, python, {.offline = true}, scratch.path()),
           .cwd = scratch.path()});
  if (exit.ok()) return true;
  if (has_any(exit.output, {"libcuda.so.1: cannot open", "libnvidia-ml.so.1: cannot open"}))
    return false;
  throw Error(
      fmt::format("{} does not load in {} (status {})\n{}", built.name, python.executable.string(),
                  exit.status, replace_all(trim(exit.output), built.path.native(), built.name)),
      "correct it; if it needs a GPU or more packages to load, set `load-check = false` in "
      "[tool.kernmill] of pyproject.toml");
}

}  // namespace

void check_that_variants_load(const fs::path& project, const fs::path& folder) {
  const Suite suite = read_suite(project, {});
  Tester tester(EnvChoice::automatic, false, {.offline = true});
  const std::vector<Built> all = find_built(folder);
  size_t loaded = 0;
  for (const Built& built : all) {
    if (machine_obstacle(built, std::nullopt) || !stands_alone(built)) continue;
    TestOutcome outcome{suite.name, {built.name, built, {}, built.torch(), {}, built.requirements}};
    // A kernel may import it without saying so.
    outcome.trial.requirements.emplace_back("kernels");
    // A noarch variant claims no version of it.
    if (built.claims.cpu.empty() && !built.torch()) outcome.trial.torch.emplace();
    tester.find_python(suite, outcome);
    if (!outcome.python) continue;
    if (import_variant(suite, built, *outcome.python)) ++loaded;
  }
  console::print(fmt::format("loaded {} of {}{}", loaded, count_of(all.size(), "variant"),
                             loaded == all.size() ? "" : "; the rest need what is not installed"));
}

}  // namespace km

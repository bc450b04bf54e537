#include <sys/wait.h>

#include <csignal>

#include "base/console.hpp"
#include "base/error.hpp"
#include "base/user_files.hpp"
#include "cli/commands.hpp"
#include "cli/farm_flags.hpp"
#include "engine/step_cache.hpp"
#include "formats/document.hpp"
#include "launcher/hooked_run.hpp"
#include "launcher/launch.hpp"
#include "pipeline/backing.hpp"
#include "pipeline/settings.hpp"

namespace km::cli {
namespace {

struct HookOptions {
  std::string report;
  unsigned jobs = 0;
  std::string memory;
  Strings command;
};

int run_with_hooks(const HookOptions& options) {
  if (options.command.empty())
    throw InputError("there is no command to run", "write `kernmill run -- pip install .`");
  if (!options.report.empty() && !is_dir(fs::absolute(options.report).parent_path()))
    throw InputError(fmt::format("--report cannot write {}", options.report), "make its folder");
  if (options.jobs > 0) setenv(kJobsVariable, std::to_string(options.jobs).c_str(), 1);
  if (!options.memory.empty())
    setenv(kMemoryVariable, std::to_string(size_setting(options.memory, "--memory")).c_str(), 1);
  // The command may change its folder and its home.
  setenv("KERNMILL_CACHE", fs::absolute(cache_dir()).c_str(), 1);
  const uint64_t limit = cache_limit();
  check_farm_for_launchers();

  const HookedRun run = run_hooked(options.command);
  if (std::ranges::any_of(run.launches, &Launch::ran)) StepCache(cache_dir()).trim(limit);
  console::print("kernmill: " + reuse_summary(run.launches));
  if (!options.report.empty())
    save_file(options.report, to_json(launches_json(run.launches)) + "\n");
  if (WIFEXITED(run.status)) return WEXITSTATUS(run.status);
  std::raise(WTERMSIG(run.status));
  return 128 + WTERMSIG(run.status);
}

}  // namespace

void add_launcher(Subcommand root) {
  const auto options = std::make_shared<HookOptions>();
  const Subcommand command = root.verb("run", "Run any build with kernmill's cache and shortcuts",
                                       [=] { return run_with_hooks(*options); });
  command.option("--report", options->report, "Write what became of each command, as JSON")
      .value_name("FILE");
  command.count("-j,--jobs", options->jobs,
                "Steps at once, for all compilers (default: the cores)");
  command
      .option("--memory", options->memory, "For all running steps (default: 85% of what is free)")
      .value_name("SIZE");
  add_farm_flags(command);
  command.rest(options->command, "The command follows `--`.");
  // With a compiler, it never gets to the grammar: those flags are not ours to read.
  add_farm_flags(root.verb(
      "cc", "Run one nvcc, gcc or g++ command, which follows, as ccache does", []() -> int {
        throw InputError("there is no command to run", "write `kernmill cc nvcc -c kernel.cu`");
      }));
}

}  // namespace km::cli

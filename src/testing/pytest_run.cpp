#include "testing/pytest_run.hpp"

#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>

#include "base/console.hpp"
#include "base/embedded.hpp"
#include "base/error.hpp"
#include "base/locks.hpp"
#include "formats/tokens.hpp"

namespace km {
namespace {

constexpr std::string_view kSupport = "testing/site/";

// The folder that the kernel is loaded from.
fs::path place_build(const Built& built, const Python& python, const fs::path& work) {
  if (built.wheel()) {
    const Exit exit =
        run({.argv = {python.executable, "-c", std::string(embedded("testing/unpack_wheel.py")),
                      built.path, work},
             .env = python.environment(),
             .cwd = work});
    if (exit.ok()) return work / "site";
    throw Error(fmt::format("cannot unpack {}: {}", display_path(built.path), trim(exit.output)),
                "build it again, or copy it whole");
  }
  // LOCAL_KERNELS cannot hold a colon.
  if (!has(built.path.native(), ":")) return built.path;
  fs::create_directory_symlink(built.path, work / built.name);
  return work / built.name;
}

void write_support(const fs::path& dir, const Value& description) {
  for (const EmbeddedFile& file : embedded_files()) {
    if (!file.path.starts_with(kSupport)) continue;
    write_file(dir / file.path.substr(kSupport.size()), file.text);
  }
  write_file(dir / "run.json", to_json(description));
}

Environment environment_of(const Suite& suite, const Built& built, const Python& python,
                           const fs::path& folder, const fs::path& work) {
  Environment env = without_tokens(python.environment(), suite.root);
  prepend_path(env, "PYTHONPATH", work / "support");
  env["PYTHONUNBUFFERED"] = "1";
  // From the start, since a library may crash as a conftest.py loads it.
  env["PYTHONFAULTHANDLER"] = "1";
  env["KERNMILL_TEST_BACKEND"] = built.claims.backend;
  env["KERNEL_BUILD_DIR"] = folder;
  if (built.wheel()) {
    prepend_path(env, "PATH", work / "bin");
    env.erase("KERNEL_BUILD_DIR");
  }
  // Tests commonly take the GPU if there is one.
  if (built.claims.backend == "cpu") env["CUDA_VISIBLE_DEVICES"] = "";
  if (winsize size{}; ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) {
    env.emplace("COLUMNS", std::to_string(size.ws_col));
  }
  return env;
}

Strings command_of(const Suite& suite, const Python& python, const Strings& args,
                   const fs::path& work) {
  // The shell joins both streams, in their order.
  Strings argv{"/bin/sh", "-c", "exec \"$@\" >&2", "sh", python.executable, "-m", "pytest"};
  append(argv, {suite.tests, "-p", "kernmill_pytest", "-o"});
  argv.push_back("cache_dir=" + (work / "cache").string());
  if (console::is_terminal() && get_env("NO_COLOR").empty()) argv.emplace_back("--color=yes");
  append(argv, args);
  return argv;
}

int stream(Command command) {
  command.on_stderr = [](std::string_view piece) {
    std::fwrite(piece.data(), 1, piece.size(), stderr);
  };
  // Processes that pytest leaves behind would keep its output open. Some ticks drain the rest.
  command.on_tick = [ticks = 0](pid_t pid) mutable {
    siginfo_t info{};
    waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT);
    return info.si_pid == 0 || ++ticks < 5;
  };
  return run(command).status;
}

}  // namespace

Environment put_under_test(const Suite& suite, const Built& built, const Python& python,
                           const PytestOptions& options, const fs::path& work) {
  const fs::path folder = place_build(built, python, work);
  write_support(work / "support", Value::table()
                                      .set("folder", folder.string())
                                      .set("wheel", built.wheel())
                                      .set("module", built.module)
                                      .set("backend", built.claims.backend)
                                      .set("repo-id", suite.repo_id)
                                      .set("root", suite.root.string())
                                      .set("tests", suite.tests.string())
                                      .set("ci", options.ci)
                                      .set("journal", (work / "journal").string()));
  Environment env = environment_of(suite, built, python, folder, work);
  if (options.offline) env["HF_HUB_OFFLINE"] = "1";
  return env;
}

void run_pytest(const Suite& suite, const PytestOptions& options, TestOutcome& outcome) {
  const ScratchDir scratch(temporary_folder());
  const fs::path& work = scratch.path();
  const Environment env =
      put_under_test(suite, outcome.suite_run.built, *outcome.python, options, work);

  const auto start = std::chrono::steady_clock::now();
  std::optional<int> status;
  try {
    status = stream({command_of(suite, *outcome.python, options.args, work), env, suite.root});
  } catch (const Interrupted&) {
    console::print("");
  }
  outcome.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  outcome.journal = parse_journal(try_read_file(work / "journal").value_or(""));
  if (status) return judge(*status, outcome);
  const std::string& running = outcome.journal.running;
  outcome.verdict = Verdict::interrupted;
  outcome.why = {running.empty() ? "stopped outside any test" : "stopped in " + running};
}

}  // namespace km

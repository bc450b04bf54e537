#include "launcher/hooked_run.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <thread>

#include "base/error.hpp"
#include "base/machine.hpp"
#include "engine/preload.hpp"
#include "preload/notes.hpp"

namespace km {
namespace {

// Names a pipe that only the run can write to.
constexpr const char* kLifelineVariable = "KERNMILL_LIFELINE";
constexpr std::array kPassedOn{SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};

std::atomic<pid_t> g_command{0};

// What the terminal sends reaches the command by itself.
void pass_on(int number, siginfo_t* info, void* /*context*/) {
  if (info->si_code != SI_KERNEL) kill(g_command, number);
}

Environment hooked_environment(const Fd& journal, const Fd& lifeline) {
  Environment env = current_environment();
  std::string& preloaded = env["LD_PRELOAD"];
  preloaded += (preloaded.empty() ? "" : ":") + loadable_path("launch_hook.so");
  env[kLauncherVariable] = fs::canonical(own_program());
  env[kJournalVariable] = shared_path(journal);
  env[kLifelineVariable] = shared_path(lifeline);
  // Another cache would answer before us, and ccache misses edits that only some archs see.
  env["TORCH_NO_COMPILER_WRAPPER"] = env["CCACHE_DISABLE"] = "1";
  // AddressSanitizer refuses to start after any preloaded library.
  env["ASAN_OPTIONS"].insert(0, "verify_asan_link_order=0:");
  return env;
}

}  // namespace

HookedRun run_hooked(Strings argv) {
  const fs::path program = find_program(argv[0]);
  if (program.empty())
    throw InputError(fmt::format("there is no program {}", argv[0]), "check its name, and PATH");
  const Fd journal(memfd_create("kernmill-journal", MFD_CLOEXEC));
  std::array<int, 2> ends{};
  if (!journal || pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("prepare", argv[0]);
  const std::array lifeline{Fd(ends[0]), Fd(ends[1])};
  Strings variables = assignments(hooked_environment(journal, lifeline[0]));

  // Held back until there is a command to pass them to.
  sigset_t passed_on;
  sigset_t before;
  sigemptyset(&passed_on);
  for (const int number : kPassedOn) sigaddset(&passed_on, number);
  sigprocmask(SIG_BLOCK, &passed_on, &before);
  g_command = fork();
  if (g_command == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_SETMASK, &before, nullptr);
    execvpe(program.c_str(), c_strings(argv).data(), c_strings(variables).data());
    perror(program.c_str());
    _exit(126);
  }
  if (g_command < 0) throw_errno("start", argv[0]);
  struct sigaction action{};
  action.sa_sigaction = pass_on;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  for (const int number : kPassedOn) sigaction(number, &action, nullptr);
  sigprocmask(SIG_SETMASK, &before, nullptr);

  HookedRun run;
  if (waitpid(g_command, &run.status, 0) < 0) throw_errno("wait for", argv[0]);
  for (const int number : kPassedOn) std::signal(number, SIG_DFL);
  run.launches = read_journal(read_file(shared_path(journal)));
  return run;
}

void end_with_hooked_run() {
  const int lifeline = open(get_env(kLifelineVariable).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (lifeline < 0) return;
  std::thread([lifeline] {
    pollfd end{lifeline, POLLIN};
    while (poll(&end, 1, -1) < 0) {
    }
    kill(getpid(), SIGTERM);
  }).detach();
}

}  // namespace km

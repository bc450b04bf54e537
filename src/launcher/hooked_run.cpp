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

#include "base/embedded.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/machine.hpp"
#include "engine/preload.hpp"
#include "launcher/work_root.hpp"
#include "pipeline/backing.hpp"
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

// A file, since a program may outlive the run, and the loader would then complain in each of its
// children. It is in memory only where the temporary folder may hold no programs.
std::string hook_library() {
  constexpr const char* kName = "launch_hook.so";
  const std::string_view library = embedded(kName);
  const fs::path file = work_root() / ".hooks" / (sha256(library).substr(0, 16) + ".so");
  if (try_read_file(file) != library) write_file(file, library);
  fs::permissions(file, fs::perms::owner_all);
  return access(file.c_str(), X_OK) == 0 ? file.native() : loadable_path(kName);
}

}  // namespace

Hooks::Hooks() : journal_(memfd_create(kJournalName, MFD_CLOEXEC)) {
  std::array<int, 2> ends{};
  if (!journal_ || pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("prepare", "the hooks");
  lifeline_ = {Fd(ends[0]), Fd(ends[1])};
}

Environment Hooks::added_to(Environment env) const {
  std::string& preloaded = env["LD_PRELOAD"];
  preloaded += (preloaded.empty() ? "" : ":") + hook_library();
  env[kLauncherVariable] = fs::canonical(own_program());
  env[kJournalVariable] = shared_path(journal_);
  env[kLifelineVariable] = shared_path(lifeline_[0]);
  // Another cache would answer before us, and ccache misses edits that only some archs see.
  env["TORCH_NO_COMPILER_WRAPPER"] = env["CCACHE_DISABLE"] = "1";
  // AddressSanitizer refuses to start after any preloaded library.
  env["ASAN_OPTIONS"].insert(0, "verify_asan_link_order=0:");
  return env;
}

std::vector<Launch> Hooks::launches() const {
  return read_journal(read_file(shared_path(journal_)));
}

HookedRun run_hooked(Strings argv) {
  const fs::path program = find_program(argv[0]);
  if (program.empty())
    throw InputError(fmt::format("there is no program {}", argv[0]), "check its name, and PATH");
  const Hooks hooks;
  Strings variables = assignments(hooks.added_to(current_environment()));

  // Held back until there is a command to pass them to.
  sigset_t passed_on;
  sigset_t before;
  sigemptyset(&passed_on);
  for (const int number : kPassedOn) sigaddset(&passed_on, number);
  sigprocmask(SIG_BLOCK, &passed_on, &before);
  g_command = fork();
  if (g_command == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    ignore_as_our_caller_does();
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
  run.launches = hooks.launches();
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

void end_group_with_hooked_run() {
  const int lifeline = open(get_env(kLifelineVariable).c_str(), O_RDONLY | O_NONBLOCK);
  fcntl(lifeline, F_SETOWN, -getpgrp());
  fcntl(lifeline, F_SETSIG, SIGKILL);
  fcntl(lifeline, F_SETFL, O_ASYNC);
}

namespace {

FarmTally traffic_of(const std::vector<Launch>& launches) {
  FarmTally total;
  for (const Launch& launch : launches) {
    total.uploaded += launch.uploaded;
    total.downloaded += launch.downloaded;
  }
  return total;
}

}  // namespace

std::string reuse_summary(const std::vector<Launch>& launches) {
  Launch total;
  size_t compiles = 0;
  size_t whole_hits = 0;
  for (const Launch& launch : launches) {
    total.ran += launch.ran;
    total.reused += launch.reused;
    total.remote += launch.remote;
    if (!launch.came_back.empty()) {
      total.came_back = fmt::format("\na step of {} ran here, as the farm gave no result: {}",
                                    launch.command, launch.came_back);
    }
    compiles += launch.bypass.empty() ? 1 : 0;
    whole_hits += launch.bypass.empty() && launch.ran == 0 ? 1 : 0;
  }
  const FarmTally traffic = traffic_of(launches);
  const std::string farm =
      traffic.uploaded == 0
          ? ""
          : "\n" + farm_summary(total.remote, total.ran, traffic) + total.came_back;
  return fmt::format("reused {} of {}, and {} of {}; {} ran unchanged{}", whole_hits,
                     count_of(compiles, "object"), total.reused,
                     count_of(total.reused + total.ran, "step"),
                     count_of(launches.size() - compiles, "other command"), farm);
}

Value launches_json(const std::vector<Launch>& launches) {
  Value compiles = Value::list();
  Value unchanged = Value::list();
  for (const Launch& launch : launches) {
    if (launch.bypass.empty()) {
      compiles.push(Value::table()
                        .set("source", launch.command)
                        .set("ran", launch.ran)
                        .set("remote", launch.remote)
                        .set("reused", launch.reused)
                        .set("uncut", text_or_null(launch.uncut)));
    } else {
      unchanged.push(Value::table().set("command", launch.command).set("reason", launch.bypass));
    }
  }
  const FarmTally traffic = traffic_of(launches);
  return Value::table()
      .set("format", 1)
      .set("compiles", compiles)
      .set("unchanged", unchanged)
      .set("uploaded", traffic.uploaded)
      .set("downloaded", traffic.downloaded);
}

}  // namespace km

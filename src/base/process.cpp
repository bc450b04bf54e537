// Each child leads a process group of its own, so that one signal ends it with all that it has
// started, as nvcc starts cicc and ptxas. Since a terminal's Ctrl-C then does not reach it,
// kernmill notes the signal, and `drain` kills the group at its next tick. If kernmill is killed
// outright, the `Lifeline` has the kernel do that.
#include "base/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>

#include "base/error.hpp"
#include "base/suspension.hpp"

namespace km {
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds kTick{100};

std::atomic<int> g_signal{0};
unsigned g_ignored = 0;  // a bit for each signal

struct Pipe {
  Pipe() {
    std::array<int, 2> fds{};
    if (pipe2(fds.data(), O_CLOEXEC) != 0) throw_errno("create", "a pipe");
    read_end = Fd(fds[0]);
    write_end = Fd(fds[1]);
  }
  Fd read_end;
  Fd write_end;
};

// Ends a child's whole process group if we die, even by SIGKILL. The group inherits the read end of
// a pipe whose write end only we hold, and the kernel signals the group when that closes.
class Lifeline {
 public:
  Lifeline() = default;
  Lifeline(const Lifeline&) = delete;
  Lifeline& operator=(const Lifeline&) = delete;
  // What a program leaves running on purpose may stay.
  ~Lifeline() { fcntl(pipe_.read_end.get(), F_SETFL, 0); }

  // In the child, once it leads its group.
  void hold() const {
    const int fd = pipe_.read_end.get();
    fcntl(fd, F_SETFD, 0);
    fcntl(fd, F_SETOWN, -getpid());
    fcntl(fd, F_SETSIG, SIGKILL);
    fcntl(fd, F_SETFL, O_ASYNC);
    // For a program that closes what it inherits.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
  }

 private:
  Pipe pipe_;
};

struct Launch {
  const char* program;
  char* const* argv;
  char* const* envp;
  const char* cwd;
  int out;
  int err;
  const Lifeline& lifeline;
  std::string_view failure;
};

// It shares our memory, and other threads may hold locks: system calls only.
[[noreturn]] void become(const Launch& launch) {
  setpgid(0, 0);
  launch.lifeline.hold();
  // Under memory pressure the kernel should kill a step, which can be retried, and not us.
  const int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
  std::ignore = write(score, "500", 3);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(launch.out, STDOUT_FILENO);
  dup2(launch.err, STDERR_FILENO);
  if (*launch.cwd == 0 || chdir(launch.cwd) == 0) execve(launch.program, launch.argv, launch.envp);
  std::ignore = write(STDERR_FILENO, launch.failure.data(), launch.failure.size());
  _exit(127);
}

// Not fork, whose cost grows with our memory, nor posix_spawn, which cannot do all of `become`.
[[gnu::noinline]] pid_t start_child(const Launch& launch) {
  const pid_t pid = vfork();     // NOLINT(clang-analyzer-security.insecureAPI.vfork)
  if (pid == 0) become(launch);  // NOLINT(clang-analyzer-unix.Vfork)
  return pid;
}

pid_t spawn(const Command& command, int out, int err, const Lifeline& lifeline) {
  const Environment env = command.env ? *command.env : current_environment();
  Strings args = command.argv;
  std::string program = args.front();
  if (!has(program, "/")) {
    program = find_program(program, env.contains("PATH") ? env.at("PATH") : "");
  }
  Strings variables = assignments(env);
  const std::vector<char*> argv = c_strings(args);
  const std::vector<char*> envp = c_strings(variables);
  const std::string failure = fmt::format("cannot start {}: not found or not runnable\n", args[0]);

  const pid_t pid = start_child({program.c_str(), argv.data(), envp.data(), command.cwd.c_str(),
                                 out, err, lifeline, failure});
  if (pid < 0) throw_errno("start", args[0]);
  setpgid(pid, pid);  // where vfork is only fork
  return pid;
}

// Reads both pipes until every process that holds them has ended, or the group is killed.
void drain(const Command& command, pid_t pid, std::array<pollfd, 2> fds, std::string& output) {
  std::array<char, 1 << 14> buffer;
  for (auto next_tick = Clock::now() + kTick; fds[0].fd >= 0 || fds[1].fd >= 0;) {
    poll(fds.data(), fds.size(), kTick.count());
    for (pollfd& fd : fds) {
      if (fd.fd < 0 || std::exchange(fd.revents, 0) == 0) continue;
      const ssize_t count = read(fd.fd, buffer.data(), buffer.size());
      if (count == 0 || (count < 0 && errno != EINTR)) fd.fd = -1;
      if (count <= 0) continue;
      const std::string_view piece(buffer.data(), count);
      if (&fd == &fds[1]) {
        command.on_stderr(piece);
      } else {
        output += piece;
      }
    }
    bool stop = interrupted() != 0;
    if (!stop && command.on_tick && Clock::now() >= next_tick) {
      stop = !command.on_tick(pid);
      next_tick = Clock::now() + kTick;
    }
    if (stop) {
      kill(-pid, SIGKILL);
      return;
    }
  }
}

}  // namespace

std::string get_env(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

Environment current_environment() {
  Environment env;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (equals != std::string_view::npos)
      env.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return env;
}

fs::path find_program(std::string_view name, std::string_view search) {
  for (const std::string& dir : has(name, "/") ? Strings{"."} : split(search, ":")) {
    const fs::path path = fs::path(dir) / name;
    if (access(path.c_str(), X_OK) == 0 && is_file(path)) return fs::absolute(path);
  }
  return {};
}

Exit run(const Command& command) {
  throw_if_interrupted();
  const auto start = Clock::now();
  Pipe out;
  Pipe err;
  const Lifeline lifeline;
  const pid_t pid = spawn(command, out.write_end.get(),
                          (command.on_stderr ? err : out).write_end.get(), lifeline);
  const auto stops_with_us = Suspendable::process_group(pid);
  out.write_end = Fd();
  err.write_end = Fd();
  Exit result;
  drain(command, pid, {{{out.read_end.get(), POLLIN}, {err.read_end.get(), POLLIN}}},
        result.output);
  int status = 0;
  rusage usage{};
  while (wait4(pid, &status, 0, &usage) < 0) {
    if (errno != EINTR) throw_errno("wait for", command.argv[0]);
  }
  result.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  if (!result.ok()) throw_if_interrupted();
  result.peak_memory = static_cast<uint64_t>(usage.ru_maxrss) * 1024;
  result.seconds = std::chrono::duration<double>(Clock::now() - start).count();
  return result;
}

std::optional<std::string> output_of(const Strings& argv) {
  const Exit exit = run({.argv = argv, .on_stderr = [](std::string_view) {}});
  if (!exit.ok()) return std::nullopt;
  return std::string(trim(exit.output));
}

void catch_interrupts() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    const auto before = std::signal(number, [](int received) { g_signal = received; });
    if (number == SIGHUP && before == SIG_IGN) std::signal(number, SIG_IGN);  // nohup
    if (before == SIG_IGN) g_ignored |= 1U << number;
  }
  // A parent that ignores SIGCHLD would hide our children's exit status.
  std::signal(SIGCHLD, SIG_DFL);
  catch_suspension();
}

void ignore_as_our_caller_does() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    if ((g_ignored & (1U << number)) != 0) std::signal(number, SIG_IGN);
  }
}

int interrupted() { return g_signal; }

void throw_if_interrupted() {
  if (interrupted() != 0) throw Interrupted();
}

std::vector<char*> c_strings(Strings& strings) {
  std::vector<char*> result;
  for (std::string& text : strings) result.push_back(text.data());
  result.push_back(nullptr);
  return result;
}

Strings assignments(const Environment& env) {
  Strings result;
  for (const auto& [name, value] : env) result.push_back(fmt::format("{}={}", name, value));
  return result;
}

}  // namespace km

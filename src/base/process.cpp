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

namespace km {
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds kTick{100};

std::atomic<int> g_signal{0};

std::vector<char*> pointers(Strings& strings) {
  std::vector<char*> result;
  for (std::string& text : strings) result.push_back(text.data());
  result.push_back(nullptr);
  return result;
}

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

pid_t spawn(const Command& command, int out, int err) {
  const Environment env = command.env ? *command.env : current_environment();
  Strings args = command.argv;
  std::string program = args.front();
  if (!has(program, "/")) {
    program = find_program(program, env.contains("PATH") ? env.at("PATH") : "");
  }
  Strings variables;
  for (const auto& [name, value] : env) variables.push_back(fmt::format("{}={}", name, value));
  const std::vector<char*> argv = pointers(args);
  const std::vector<char*> envp = pointers(variables);
  const std::string failure = fmt::format("cannot start {}: not found or not runnable\n", args[0]);

  const pid_t pid = fork();
  if (pid < 0) throw_errno("start", args[0]);
  if (pid > 0) {
    setpgid(pid, pid);
    return pid;
  }
  // Only async-signal-safe calls from here on: other threads may have held locks.
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // Under memory pressure the kernel should kill a step, which can be retried, and not us.
  const int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
  std::ignore = write(score, "500", 3);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(out, STDOUT_FILENO);
  dup2(err, STDERR_FILENO);
  if (command.cwd.empty() || chdir(command.cwd.c_str()) == 0) {
    execve(program.c_str(), argv.data(), envp.data());
  }
  std::ignore = write(STDERR_FILENO, failure.data(), failure.size());
  _exit(127);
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
  const pid_t pid =
      spawn(command, out.write_end.get(), (command.on_stderr ? err : out).write_end.get());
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
  }
  // A parent that ignores SIGCHLD would hide our children's exit status.
  std::signal(SIGCHLD, SIG_DFL);
}

int interrupted() { return g_signal; }

void throw_if_interrupted() {
  if (interrupted() != 0) throw Interrupted();
}

std::string hide_secrets(std::string_view text) {
  std::string result;
  for (size_t at = 0; (at = text.find("://")) != std::string_view::npos;) {
    const size_t end = std::min(text.find_first_of(" \t\r\n\"'", at), text.size());
    result += text.substr(0, at + 3);
    std::string url(text.substr(at + 3, end - at - 3));
    if (const size_t user = url.substr(0, url.find('/')).rfind('@'); user != std::string::npos) {
      url.replace(0, user, "***");
    }
    if (const size_t query = url.find('?'); query != std::string::npos) {
      url.replace(query + 1, std::string::npos, "***");
    }
    // Conda channels carry a token as a path segment.
    if (const size_t token = url.find("/t/"); token != std::string::npos) {
      url.replace(token + 3, url.find('/', token + 3) - (token + 3), "***");
    }
    result += url;
    text.remove_prefix(end);
  }
  return result.append(text);
}

}  // namespace km

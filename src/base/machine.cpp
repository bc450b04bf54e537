#include "base/machine.hpp"

#include <pwd.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <array>

#include "base/error.hpp"
#include "base/process.hpp"

namespace km {
namespace {

Strings words_in(const fs::path& file) { return split(try_read_file(file).value_or(""), " \t\n"); }

std::optional<uint64_t> number_in(const fs::path& file, size_t index = 0) {
  const Strings words = words_in(file);
  return index < words.size() ? parse_number(words[index]) : std::nullopt;
}

std::optional<uint64_t> number_after(const fs::path& file, std::string_view label) {
  const Strings words = words_in(file);
  for (size_t i = 0; i + 1 < words.size(); ++i) {
    if (words[i] == label) return parse_number(words[i + 1]);
  }
  return std::nullopt;
}

// Our cgroup and its ancestors, in version 2 and in version 1's tree for `controller`.
std::vector<fs::path> cgroup_dirs(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> dirs;
  const std::string text = try_read_file(root / "proc/self/cgroup").value_or("");
  for (const std::string_view line : lines(text)) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string_view::npos) continue;
    const Strings controllers = split(line.substr(first + 1, second - first - 1), ",");
    if (!controllers.empty() && !contains(controllers, controller)) continue;
    fs::path dir = root / "sys/fs/cgroup" / (controllers.empty() ? "" : controller);
    dirs.push_back(dir);
    for (const std::string& part : split(line.substr(second + 1), "/")) dirs.push_back(dir /= part);
  }
  return dirs;
}

fs::path xdg_dir(const char* variable, std::string_view fallback) {
  if (const fs::path dir = get_env(variable); dir.is_absolute()) return dir / "kernmill";
  const fs::path home = user_home();
  if (home.empty()) throw InputError("there is no home folder", "set HOME");
  return home / fallback / "kernmill";
}

}  // namespace

// Services often run without HOME.
std::string user_home() {
  if (std::string home = get_env("HOME"); !home.empty()) return home;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> room{};
  getpwuid_r(getuid(), &entry, room.data(), room.size(), &found);
  return found != nullptr ? found->pw_dir : "";
}

uint64_t available_memory(const fs::path& root) {
  uint64_t room = number_after(root / "proc/meminfo", "MemAvailable:").value_or(4 << 20) * 1024;
  for (const fs::path& dir : cgroup_dirs(root, "memory")) {
    // The page cache counts as usage but gives way, so only anonymous memory is taken off.
    const uint64_t used = number_after(dir / "memory.stat", "anon")
                              .value_or(number_after(dir / "memory.stat", "total_rss").value_or(0));
    for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
      if (const auto limit = number_in(dir / name)) {
        room = std::min(room, *limit - std::min(*limit, used));
      }
    }
  }
  return room;
}

unsigned available_cpus(const fs::path& root) {
  cpu_set_t set;
  uint64_t count =
      sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : sysconf(_SC_NPROCESSORS_ONLN);
  const auto limit = [&](std::optional<uint64_t> quota, std::optional<uint64_t> period) {
    if (quota && period && *period > 0) count = std::min(count, (*quota + *period - 1) / *period);
  };
  for (const fs::path& dir : cgroup_dirs(root, "cpu")) {
    limit(number_in(dir / "cpu.max"), number_in(dir / "cpu.max", 1));
    limit(number_in(dir / "cpu.cfs_quota_us"), number_in(dir / "cpu.cfs_period_us"));
  }
  return std::max<unsigned>(1, count);
}

uint64_t tree_memory(pid_t pid) {
  uint64_t total = number_in(fmt::format("/proc/{}/statm", pid), 1).value_or(0) * getpagesize();
  for (const std::string& child : words_in(fmt::format("/proc/{0}/task/{0}/children", pid))) {
    total += tree_memory(std::stoi(child));
  }
  return total;
}

std::string host_cpu() {
  utsname names{};
  uname(&names);
  return names.machine;
}

fs::path storage_dir(const char* variable, std::string_view leaf) {
  const std::string named = get_env(variable);
  return fs::absolute(named.empty() ? xdg_dir("XDG_CACHE_HOME", ".cache") / leaf : fs::path(named));
}

fs::path config_path(std::string_view leaf) { return xdg_dir("XDG_CONFIG_HOME", ".config") / leaf; }

fs::path own_program() {
  // Started through the dynamic loader, /proc/self/exe would be the loader.
  const char* started = reinterpret_cast<const char*>(getauxval(AT_EXECFN));  // NOLINT
  return getauxval(AT_BASE) == 0 && started != nullptr ? started : "/proc/self/exe";
}

}  // namespace km

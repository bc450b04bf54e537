#include "engine/slurm.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/console.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"

namespace km {
namespace {

constexpr unsigned kDefaultCpus = 8;
constexpr uint64_t kMemoryPerCpu = uint64_t{4} << 30;
constexpr int kCancelTicks = 1500;  // half a minute

// Users set these to filter or format what the commands show.
Environment without_slurm_filters() {
  Environment env = current_environment();
  std::erase_if(env, [](const auto& entry) {
    return starts_with_any(entry.first, {"SQUEUE_", "SINFO_", "SCANCEL_"});
  });
  return env;
}

std::optional<std::vector<Strings>> slurm_rows(const Strings& argv) {
  const Exit exit =
      run({.argv = argv, .env = without_slurm_filters(), .on_stderr = [](std::string_view) {}});
  if (!exit.ok()) return std::nullopt;
  std::vector<Strings> rows;
  for (const std::string_view line : lines(exit.output)) rows.push_back(split(line, "|"));
  return rows;
}

// `run` starts nothing after an interrupt, which is when this is needed. In a process group of its
// own, a second Ctrl-C does not reach it either.
bool run_despite_interrupt(Strings argv) {
  Strings variables = assignments(without_slurm_filters());
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, argv[0].c_str(), nullptr, &attributes,
                                 c_strings(argv).data(), c_strings(variables).data());
  posix_spawnattr_destroy(&attributes);
  if (error != 0) return false;
  int status = 0;
  for (int ticks = 0; waitpid(pid, &status, WNOHANG) == 0; ++ticks) {
    if (ticks == kCancelTicks) kill(pid, SIGKILL);
    usleep(20'000);
  }
  return status == 0;
}

}  // namespace

void require_slurm() {
  for (const char* program : {"sbatch", "squeue", "scancel"}) {
    if (!find_program(program).empty()) continue;
    throw InputError(fmt::format("there is no {} on PATH", program),
                     "run this on a node that submits jobs, or drop `--executor slurm`");
  }
}

SlurmRequest with_slurm_defaults(SlurmRequest request) {
  if (request.cpus != 0 && request.memory != 0) return request;
  uint64_t cpus = kDefaultCpus;
  uint64_t memory = UINT64_MAX;
  const auto nodes = slurm_rows({"sinfo", "--noheader", "--Node", "--format=%c|%m"});
  for (const Strings& node : nodes.value_or(std::vector<Strings>{})) {
    if (node.size() != 2 || !parse_number(node[0]) || !parse_number(node[1])) continue;
    cpus = std::min(cpus, *parse_number(node[0]));
    // Some of it may be kept for the system.
    memory = std::min(memory, *parse_number(node[1]) * 9 / 10 << 20);
  }
  if (request.cpus == 0) request.cpus = std::max<unsigned>(cpus, 1);
  if (request.memory == 0) request.memory = std::min(request.cpus * kMemoryPerCpu, memory);
  return request;
}

bool SlurmState::ended() const {
  return is_one_of(name, {"", "COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL",
                          "OUT_OF_MEMORY", "PREEMPTED", "BOOT_FAIL", "DEADLINE"});
}

SlurmArray::SlurmArray(SlurmRequest request, Strings command, Environment env)
    : request_(std::move(request)),
      command_(std::move(command)),
      env_(std::move(env)),
      name_("kernmill-" + random_name()) {
  selection_ = {"--name=" + name_};
}

SlurmArray::~SlurmArray() {
  if (!submitted_) return;
  Strings argv{"scancel"};
  append(argv, selection_);
  if (run_despite_interrupt(argv)) {
    console::print("cancelled the Slurm jobs");
  } else {
    console::warning(fmt::format("the Slurm jobs may still run: try `{}`", join(argv, " ")));
  }
}

std::string SlurmArray::submit(const std::vector<unsigned>& tasks) {
  Strings indices;
  for (const unsigned task : tasks) indices.push_back(std::to_string(task));
  // The user's options may replace those before them, and not those that we rely on.
  Strings argv{"sbatch",       "--nodes=1",
               "--ntasks=1",   fmt::format("--cpus-per-task={}", request_.cpus),
               "--export=ALL", "--output=/dev/null"};
  const bool own_memory = std::ranges::any_of(request_.options, [](const std::string& option) {
    return starts_with_any(option, {"--mem=", "--mem-per-"});
  });
  if (request_.memory != 0 && !own_memory) {
    argv.push_back(fmt::format("--mem={}M", std::max<uint64_t>(request_.memory >> 20, 1)));
  }
  append(argv, request_.options);
  append(argv,
         {"--parsable", "--no-requeue", "--job-name=" + name_, "--array=" + join(indices, ",")});
  append(argv, command_);

  std::string errors;
  const bool earlier = std::exchange(submitted_, true);
  const Exit exit =
      run({.argv = argv, .env = env_, .on_stderr = [&](std::string_view text) { errors += text; }});
  // "ID" or "ID;CLUSTER", perhaps after a site's greeting.
  const Strings rows = split(exit.output, "\n");
  const Strings answer = rows.empty() ? Strings{} : split(rows.back(), ";");
  if (!exit.ok() || answer.empty() || !parse_number(answer[0])) {
    // One that timed out may have been taken all the same.
    submitted_ = earlier || exit.ok() || has(errors, "timed out");
    throw Error(fmt::format("Slurm refuses the job\n{}", trim(errors + exit.output)),
                "see --slurm-cpus, --slurm-memory, and --slurm-option for a partition or account");
  }
  if (answer.size() > 1) append_new(selection_, {"--clusters=" + answer[1]});
  for (const unsigned task : tasks) jobs_[task] = answer[0];
  return answer[0];
}

std::optional<std::map<unsigned, SlurmState>> SlurmArray::states() const {
  Strings argv{"squeue", "--noheader", "--all", "--array", "--states=all", "--format=%F|%K|%T|%r"};
  append(argv, selection_);
  const auto rows = slurm_rows(argv);
  if (!rows) return std::nullopt;
  std::map<unsigned, SlurmState> states;
  for (const auto& [task, job] : jobs_) states[task] = {};
  for (const Strings& row : *rows) {
    if (row.size() != 4) continue;
    const auto job = jobs_.find(parse_number(row[1]).value_or(0));
    if (job != jobs_.end() && job->second == row[0]) states[job->first] = {row[2], row[3]};
  }
  return states;
}

}  // namespace km

// Only the shards that have work are submitted. They leave their results in a shared cache, and
// each writes a report into the job's folder. The report says whether a shard is done. Slurm's
// state only tells one that is still to come from one that was lost, which is submitted again.
// Afterwards the caller runs the whole graph, so whatever a shard missed is made here.
#include "pipeline/slurm_shards.hpp"

#include <unistd.h>

#include "base/console.hpp"
#include "base/embedded.hpp"
#include "base/locks.hpp"
#include "base/machine.hpp"
#include "pipeline/settings.hpp"
#include "pipeline/verification.hpp"

namespace km {
namespace {

using SlurmClock = std::chrono::steady_clock;

constexpr unsigned kShardAttempts = 3;
// The controller serves the whole cluster, so it is asked less and less often.
constexpr std::chrono::milliseconds kFirstPoll{500};
constexpr std::chrono::milliseconds kSlowestPoll{10'000};
// How long a network file system may take to show the report of a shard that has ended.
constexpr std::chrono::seconds kReportDelay{60};

Strings shard_command(const char* command, const CellOptions& options,
                      const SlurmRequest& request) {
  Strings argv{fs::canonical(own_program()), command};
  append(argv, cell_arguments(options));
  argv.push_back(fmt::format("--jobs={}", request.cpus));
  if (request.memory != 0) argv.push_back(fmt::format("--memory={}", request.memory / 100 * 85));
  return argv;
}

// Where shards leave their results. With no shared cache, our own serves as one. One that takes no
// results is read-only to them, and they then work in ours.
SharedPlace handover_place(SharedPlace shared) {
  if (shared.location.empty()) return {cache_dir()};
  try {
    if (!shared.read_only) try_shared_place(shared);
  } catch (const Error& error) {
    console::warning(fmt::format("{}; the shards will use {}", error.what(), cache_dir().string()));
    shared.read_only = true;
  }
  return shared;
}

// For the script, logs and reports: hidden in the project, unless that is read-only.
fs::path job_folder_parent(const fs::path& project) {
  return access(project.c_str(), W_OK) == 0 ? project : StepCache(cache_dir()).scratch_parent();
}

class ShardWatch {
 public:
  ShardWatch(const SlurmPlan& plan, unsigned count, fs::path dir, SlurmArray& array)
      : plan_(plan), count_(count), dir_(std::move(dir)), array_(array) {}

  // Returns when all have ended, or with `stop_at_failure` when one has a step that failed.
  void run(const std::vector<unsigned>& shards, bool stop_at_failure) {
    submit(shards);
    auto interval = kFirstPoll;
    for (auto next_poll = SlurmClock::now() + interval; !all_ended();) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      throw_if_interrupted();
      read_reports();
      if (SlurmClock::now() < next_poll) continue;
      poll();
      interval = std::min(interval + interval / 10, kSlowestPoll);
      next_poll = SlurmClock::now() + interval;
      if (!stop_at_failure) continue;
      for (const auto& [index, task] : tasks_) {
        if (task.failed) return console::print(log_of(index, SIZE_MAX));
      }
    }
    array_.release();
  }

  bool complete() const {
    return std::ranges::all_of(tasks_, [](const auto& entry) { return entry.second.done(); });
  }

  Value report() const {
    Value shards = Value::list();
    for (const auto& [index, task] : tasks_) {
      shards.push(Value::table()
                      .set("index", size_t{index})
                      .set("jobs", task.jobs)
                      .set("done", task.done())
                      .set("steps", task.report.find("steps")));
    }
    return shards;
  }

  Value verify(const std::string& mode) const {
    Value sum = Value::table().set("mode", mode);
    for (const char* key : {"units", "images", "kernels", "functions"}) {
      int64_t total = 0;
      for (const auto& [index, task] : tasks_) {
        if (const Value number = task.report.find("verify").find(key)) total += number.integer();
      }
      sum.set(key, total);
    }
    Value differences = Value::list();
    for (const auto& [index, task] : tasks_) {
      for (const Value& item : task.report.find("verify").find("differences").items())
        differences.push(item);
    }
    return sum.set("differences", differences);
  }

 private:
  struct Task {
    Strings jobs;  // one for each attempt
    Value report;
    bool failed = false;
    std::optional<SlurmClock::time_point> completed;

    bool done() const { return report.find("shard").find("done").boolean_or(false); }
    bool ended() const { return failed || done(); }
  };

  bool all_ended() const {
    return std::ranges::all_of(tasks_, [](const auto& entry) { return entry.second.ended(); });
  }
  fs::path file(unsigned index, const char* ending) const {
    return dir_ / fmt::format("{}.{}", index, ending);
  }
  std::string title(unsigned index) const { return fmt::format("shard {}/{}", index, count_); }

  // Its last lines, without those of steps that went well.
  std::string log_of(unsigned index, size_t most) const {
    Strings rows = split(try_read_file(file(index, "log")).value_or(""), "\n");
    std::erase_if(rows, [](const std::string& row) { return row.starts_with('['); });
    if (rows.size() > most) rows.erase(rows.begin(), rows.end() - std::ptrdiff_t(most));
    return join(rows, "\n");
  }

  void submit(const std::vector<unsigned>& shards) {
    for (const unsigned index : shards) fs::remove(file(index, "json"));
    const std::string job = array_.submit(shards);
    for (const unsigned index : shards) {
      tasks_[index] = {.jobs = std::move(tasks_[index].jobs)};
      tasks_[index].jobs.push_back(fmt::format("{}_{}", job, index));
    }
    console::print(
        fmt::format("submitted {} as Slurm job {}", count_of(shards.size(), "shard"), job));
  }

  void read_reports() {
    // Listing the folder makes NFS look again.
    const Strings present = list_files(dir_);
    for (auto& [index, task] : tasks_) {
      if (task.report || !contains(present, file(index, "json").filename())) continue;
      task.report = parse_json(read_file(file(index, "json")), file(index, "json"));
      if (!task.done()) continue;
      console::print(fmt::format("{} is done", title(index)));
      if (task.report.find("shard").find("plan").string() != plan_.division.digest()) {
        console::warning(title(index) +
                         " saw other sources or cells; what it missed will run here");
      }
      if (const Value left = task.report.find("shared_cache").find("unstored");
          left.integer() > 0) {
        console::warning(fmt::format("{} could not store its steps, which will run here\n{}",
                                     title(index), log_of(index, 3)));
      }
    }
  }

  void poll() {
    const auto states = array_.states();
    if (!states) {
      if (!std::exchange(silent_, true))
        console::warning("squeue fails; the jobs go on, and so do we");
      return;
    }
    read_reports();
    std::vector<unsigned> lost;
    Strings rows;
    for (auto& [index, task] : tasks_) {
      const SlurmState& state = states->at(index);
      if (task.ended()) continue;
      if (!state.ended()) {
        rows.push_back(fmt::format("{}: {}", title(index), lower(state.name)));
        note_wait(state);
      } else if (task.report && is_one_of(state.name, {"FAILED", ""})) {
        // In a job that Slurm ended, a step may have failed only for that.
        task.failed = true;
      } else if (state.name != "COMPLETED" || overdue(task)) {
        note_loss(index, state);
        lost.push_back(index);
      }
    }
    rows.resize(std::min<size_t>(rows.size(), 12));
    console::status(rows);
    if (!lost.empty()) submit(lost);
  }

  static bool overdue(Task& task) {
    if (!task.completed) task.completed = SlurmClock::now();
    return SlurmClock::now() > *task.completed + kReportDelay;
  }

  // A job may wait for good, as for a limit of its partition, and only this says so.
  void note_wait(const SlurmState& state) {
    if (state.name != "PENDING" || state.reason == "None" || contains(reasons_, state.reason))
      return;
    reasons_.push_back(state.reason);
    console::print("waiting for Slurm: " + state.reason);
  }

  void note_loss(unsigned index, const SlurmState& state) const {
    const Strings& jobs = tasks_.at(index).jobs;
    const std::string fate =
        fmt::format("job {} {}", jobs.back(),
                    state.name.empty() ? "has left the queue" : "ended as " + state.name);
    if (jobs.size() < kShardAttempts) {
      return console::warning(fmt::format("{} was lost: {}", title(index), fate));
    }
    const std::string log = log_of(index, 12);
    throw Error(fmt::format("{} was lost {} times: {}{}{}", title(index), jobs.size(), fate,
                            log.empty() ? "" : "\n", log),
                state.name == "OUT_OF_MEMORY" ? "raise --slurm-memory; finished steps are kept"
                : state.name == "TIMEOUT"
                    ? "raise --shards, or the time with --slurm-option; finished steps are kept"
                    : "each node must see the project and kernmill at the same paths as this one");
  }

  const SlurmPlan& plan_;
  unsigned count_;
  fs::path dir_;
  SlurmArray& array_;
  std::map<unsigned, Task> tasks_;
  Strings reasons_;
  bool silent_ = false;
};

// From 1.
std::vector<unsigned> shards_with_work(const SlurmPlan& plan, unsigned count, bool verify) {
  plan.scheduler.survey();
  std::vector<unsigned> shards;
  for (unsigned shard = 0; shard < count; ++shard) {
    if (verify ? !plan.division.sources(shard).empty()
               : plan.scheduler.pending(plan.division.share(shard)) > 0) {
      shards.push_back(shard + 1);
    }
  }
  return shards;
}

}  // namespace

SlurmResult run_on_slurm(const SlurmPlan& plan, const CellOptions& options,
                         const Machines& machines, const std::function<void()>& finish_uploads) {
  const unsigned count = machines.slurm_shards;
  const bool verify = !options.build.verify.empty();
  const std::vector<unsigned> shards = shards_with_work(plan, count, verify);
  // The nodes are to find what only this machine has.
  finish_uploads();
  SlurmResult result{.report = Value::table().set("count", size_t{count})};
  if (shards.empty()) {
    if (verify) Verification::require_code(0);
    result.report.set("shards", Value::list());
    return result;
  }
  const SlurmRequest request = with_slurm_defaults(*machines.slurm);
  const ScratchDir dir(job_folder_parent(plan.project));
  write_file(dir.path() / ".gitignore", "*\n");
  write_file(dir.path() / "shard.sh", embedded("templates/slurm_shard.sh"));
  const SharedPlace handover = handover_place(machines.shared);
  // Not as arguments, which every user of the cluster can see.
  Environment env = current_environment();
  env["KERNMILL_SHARED_CACHE"] = handover.location;
  env["KERNMILL_SHARED_CACHE_READ_ONLY"] = handover.read_only ? "1" : "0";
  Strings command{dir.path() / "shard.sh", dir.path(), std::to_string(count),
                  handover.read_only ? "same-cache" : "own-cache"};
  append(command, shard_command(plan.command, options, request));
  SlurmArray array(request, command, env);

  ShardWatch watch(plan, count, dir.path(), array);
  watch.run(shards, !options.build.keep_going || verify);
  console::status({});
  result.go_on = watch.complete() || (options.build.keep_going && !verify);
  result.report.set("shards", watch.report());
  if (verify) result.verify = watch.verify(options.build.verify);
  if (verify && watch.complete()) {
    Verification::require_code(result.verify.find("kernels").integer() +
                               result.verify.find("functions").integer());
  }
  return result;
}

}  // namespace km

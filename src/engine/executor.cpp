#include "engine/executor.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <csignal>

#include "base/console.hpp"
#include "base/error.hpp"
#include "base/locks.hpp"
#include "base/machine.hpp"

namespace km {
namespace {

using End = Attempt::End;

// Drivers such as gcc and nvcc outlive the process that was killed, and say so in their own words.
bool ran_out_of_memory(const Exit& exit) {
  const auto says_so = [](std::string_view line) {
    const bool about_source =
        line.starts_with(' ') || has_any(line, {": error", ": warning", ": note"});
    return !about_source &&
           has_any(line, {"Killed signal terminated program", "died due to signal 9",
                          "virtual memory exhausted", "out of memory", "Memory allocation failure",
                          "instance of 'std::bad_alloc'"});
  };
  return exit.status == 128 + SIGKILL || std::ranges::any_of(lines(exit.output), says_so);
}

// Turns each link on the way to `file` into a folder of links, so that writing the file cannot
// reach through a mount.
void detach(fs::path dir, const fs::path& file) {
  for (const fs::path& part : file.parent_path()) {
    dir /= part;
    if (!fs::is_symlink(dir)) continue;
    const fs::path real = fs::canonical(dir);
    fs::remove(dir);
    make_dirs(dir);
    for (const auto& entry : fs::directory_iterator(real)) {
      fs::create_symlink(entry.path(), dir / entry.path().filename());
    }
  }
}

// Tries every input, so that one pass finds all the damaged ones.
bool prepare(const Job& job, const BlobStore& blobs) {
  for (const Mount& mount : job.step.mounts) {
    if (!mount.hidden) fs::create_directory_symlink(mount.dir, job.dir / mount.name);
  }
  Strings made;
  for (size_t i = 0; i < job.inputs.size(); ++i) {
    if (job.step.inputs[i].from) made.push_back(job.inputs[i]);
  }
  blobs.prefetch(made);
  bool complete = true;
  for (size_t i = 0; i < job.inputs.size(); ++i) {
    const Input& input = job.step.inputs[i];
    detach(job.dir, input.name);
    if (!input.from) {
      write_file(job.dir / input.name, input.text);
    } else if (!blobs.restore(job.inputs[i], job.dir / input.name)) {
      complete = false;
    }
  }
  return complete;
}

std::string explanation(const Error& error) {
  return error.what() + (error.hint().empty() ? "" : "\nhint: " + error.hint());
}

Exit act(const Step& step, const fs::path& dir) {
  const auto start = std::chrono::steady_clock::now();
  Exit exit;
  try {
    exit.output = step.action(dir);
  } catch (const Error& error) {
    exit = {.status = 1, .output = explanation(error)};
  }
  exit.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return exit;
}

// Not where a message only quotes the source.
bool blames_disk(std::string_view log) {
  return std::ranges::any_of(lines(log), [](std::string_view line) {
    return !line.starts_with(' ') && has_any(line, {"No space left", "quota exceeded"});
  });
}

// Unlike a fault in its input, these may be over by the next build. A batch system ends a job by
// sending SIGTERM to each of its processes.
bool blames_machine(const Exit& exit) {
  return exit.status >= 126 || blames_disk(exit.output) ||
         has_any(exit.output, {"Input/output error", "Too many open files", "Terminated signal",
                               "died due to signal 15"});
}

// ptxas and fatbinary end with status 0 on a full disk, and leave their output cut short. Another
// step may have freed space by then, so each looks before it frees any, and all heed what it saw.
std::atomic<size_t> g_disk_fillings{0};

void look_for_full_disk(const fs::path& dir) {
  static const std::string kProbe(16 << 10, '?');
  const fs::path path = dir / ".room";
  const Fd probe(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  const bool full = probe ? write(probe.get(), kProbe.data(), kProbe.size()) != std::ssize(kProbe)
                          : errno == ENOSPC || errno == EDQUOT;
  if (full) ++g_disk_fillings;
  unlink(path.c_str());
}

Attempt attempt(const Job& job, StepCache& cache, Control& control) {
  const Step& step = job.step;
  std::optional<NamedLock> lock;
  if (step.uncached.empty()) {
    lock.emplace(cache.lock_file(), job.key.digest,
                 [&] { console::print("waiting for another build to finish " + step.label()); });
    FootprintChecker checker(cache.blobs(), cache.digests());
    if (Lookup found = cache.find(step, job.key, checker); found.hit) {
      return {End::cached, std::move(*found.hit), {}, {}, std::move(found.footprint)};
    }
  }
  make_dirs(job.dir);
  if (!prepare(job, cache.blobs())) return {End::lost_input};
  // The file system's clock, which lags the system's, is the one that stamps edits.
  struct stat made{};
  stat(job.dir.c_str(), &made);

  const size_t fillings = g_disk_fillings;
  Exit exit;
  Trace trace;
  if (step.action) {
    exit = act(step, job.dir);
  } else {
    Command command{.argv = step.argv, .env = step.env, .cwd = job.dir, .on_tick = [&](pid_t pid) {
                      control.memory = tree_memory(pid);
                      return !control.stop;
                    }};
    command.argv.insert(command.argv.begin() + 1, step.witnessed_args.begin(),
                        step.witnessed_args.end());
    if (step.huge_pages) use_huge_pages(*command.env);
    std::optional<Tracer> tracer;
    if (step.traced) tracer.emplace(*command.env);
    exit = run(command);
    if (tracer) trace = tracer->read();
    look_for_full_disk(job.dir);
    if (!exit.ok() && blames_disk(exit.output)) ++g_disk_fillings;
    if (g_disk_fillings != fillings && !control.stop) {
      errno = ENOSPC;
      throw_errno("write in", cache.scratch_parent());
    }
  }
  const Cost cost{exit.seconds, std::max(exit.peak_memory, control.memory.load())};
  if (!exit.ok() && control.stop) return {End::stopped, {}, cost};
  const Reads reads = step.inspect ? step.inspect(step, job.dir, exit, trace) : Reads{};
  StepResult result{.log = exit.output};
  std::optional<Footprint> footprint;
  const auto store = [&] {
    if (!step.uncached.empty() || !reads.untracked.empty()) return;
    FootprintChecker checker(cache.blobs(), cache.digests());
    footprint = checker.capture(step, reads, job.dir, made.st_ctim);
    if (footprint) cache.store(job.key, result, *footprint);
  };
  if (!exit.ok()) {
    if (result.log.empty()) result.log = fmt::format("it ended with status {}", exit.status);
    if (ran_out_of_memory(exit)) return {End::out_of_memory, result, cost};
    result.declined = step.trial;
    if (step.trial && !blames_machine(exit)) store();
    return {End::failed, result, cost, {}, footprint};
  }
  for (const std::string& name : step.outputs) {
    if (!is_file(job.dir / name))
      throw Error(fmt::format("{}it did not write {}", result.log, name));
    result.outputs.push_back(cache.blobs().put(job.dir / name));
  }
  store();
  return {End::ran, result, cost, reads.untracked, footprint};
}

}  // namespace

Attempt execute(const Job& job, StepCache& cache, Control& control) {
  Attempt result;
  try {
    result = attempt(job, cache, control);
  } catch (const Interrupted&) {
    result.end = End::stopped;
  } catch (const Error& error) {
    result.result.log = explanation(error);
  } catch (const std::exception& error) {
    result.result.log = error.what();
  }
  if (result.end == End::failed && blames_disk(result.result.log)) ++g_disk_fillings;
  look_for_full_disk(job.dir);
  std::error_code ignored;
  fs::remove_all(job.dir, ignored);
  return result;
}

}  // namespace km

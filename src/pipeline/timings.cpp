#include "pipeline/timings.hpp"

#include <sys/resource.h>

#include "base/console.hpp"
#include "base/error.hpp"
#include "base/user_files.hpp"
#include "pipeline/side_files.hpp"
#include "pipeline/timings_trace.hpp"

namespace km {
namespace {

// What the parser stores for a flag that has no `=`.
constexpr std::string_view kBare = "true";
constexpr const char* kHint = "name another file with --timings=FILE.html";

bool is_page_name(const fs::path& path) {
  return is_one_of(lower(path.extension().native()), {".html", ".htm"});
}

// By default a plain file beside the variants: loaders and uploads look only at folders there.
fs::path page_path(const BuildOptions& options, const Project& first) {
  if (options.timings == kBare) return build_folder(options, first) / "kernmill-timings.html";
  if (!is_page_name(options.timings)) {
    throw InputError(
        fmt::format("--timings cannot write {}: the name must end in .html", options.timings),
        kHint);
  }
  const fs::path path = fs::absolute(options.timings);
  return resolved(path.parent_path()) / path.filename();
}

// Ours, and that of every process that has ended.
double cpu_seconds() {
  double seconds = 0;
  for (const auto who : {RUSAGE_SELF, RUSAGE_CHILDREN}) {
    rusage usage{};
    getrusage(who, &usage);
    for (const timeval& time : {usage.ru_utime, usage.ru_stime}) {
      seconds += static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
    }
  }
  return seconds;
}

}  // namespace

void check_timings_usage(const MatrixOptions& matrix, const BuildOptions& options) {
  for (const std::string& dir : matrix.dirs) {
    if (options.timings == kBare && is_page_name(dir) && !is_dir(dir)) {
      throw InputError(fmt::format("{} is not a project", dir),
                       fmt::format("to name the page, write --timings={}", dir));
    }
  }
}

Timings::Timings(const BuildOptions& options, const std::list<PlannedProject>& projects,
                 Observer& next, Start start)
    : clock_([start] {
        return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
      }),
      recorder_(next, clock_),
      page_(page_path(options, projects.front().project)),
      trace_(fs::path(page_).replace_extension(".trace.json")) {
  for (const PlannedProject& planned : projects) projects_.push_back(planned.project.name);
  for (const fs::path& file : {page_, trace_}) {
    const bool shared = !options.report.empty() && resolved(options.report) == resolved(file);
    const std::string why = shared         ? "--report writes it too"
                            : is_dir(file) ? "it is a folder"
                                           : side_file_obstacle(file, options, projects);
    if (!why.empty()) {
      throw InputError(fmt::format("--timings cannot write {}: {}", display_path(file), why),
                       kHint);
    }
    claim_file(file, "--timings", [](const fs::path& path) {
      return has_any(file_start(path, 1000),
                     {"<title>Build timings</title>", "\"kernmill build\""});
    });
  }
  // Learn of an unwritable folder now, and not after an hour of compiling.
  try {
    if (!is_stream(page_)) const AtomicFile probe(resolved(page_));
  } catch (const Error& error) {
    throw InputError(error.what(), kHint);
  }
}

void Timings::write(const BuildGraph& graph, const RunOptions& limits, std::string result) const {
  const BuildFacts facts{.projects = projects_,
                         .result = std::move(result),
                         .ended = std::time(nullptr),
                         .seconds = clock_(),
                         .cpu_seconds = cpu_seconds(),
                         .limits = limits,
                         .fallbacks = graph.notes.fallbacks,
                         .trace_name = trace_.filename()};
  const Timeline timeline = recorder_.timeline(graph.steps);
  save_file(page_, timings_page(timeline, facts));
  save_file(trace_, timings_trace(timeline, facts.seconds));
  console::print(
      fmt::format("timings: {} (for Perfetto: {})", display_path(page_), display_path(trace_)));
}

Value Timings::paths() const {
  return Value::table().set("page", page_.string()).set("trace", trace_.string());
}

}  // namespace km

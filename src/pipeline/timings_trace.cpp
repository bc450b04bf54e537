#include "pipeline/timings_trace.hpp"

#include <cmath>

#include "formats/document.hpp"

namespace km {
namespace {

// Also the process. Viewers show a thread's id after its name, so the low ids go to the cores.
constexpr size_t kMainThread = 10000;

int64_t microseconds(double seconds) { return std::llround(seconds * 1e6); }

std::string name_event(std::string_view what, size_t thread, std::string_view name) {
  return fmt::format(R"({{"ph":"M","pid":{},"tid":{},"name":"{}_name","args":{{"name":{}}}}})",
                     kMainThread, thread, what, json_string(name));
}

// Both ends are rounded, and not the length, so that neighbours cannot come to overlap.
std::string slice_event(size_t thread, std::string_view name, std::string_view category,
                        double start, double end, std::string_view args = {}) {
  return fmt::format(
      R"({{"ph":"X","pid":{},"tid":{},"name":{},"cat":{},"ts":{},"dur":{},"args":{{{}}}}})",
      kMainThread, thread, json_string(name), json_string(category), microseconds(start),
      microseconds(end) - microseconds(start), args);
}

std::string turn_event(const Turn& turn, size_t shared_with, bool critical) {
  const Step& step = *turn.step;
  const std::string suffix = turn.fate == Fate::ran ? "" : fmt::format(" ({})", name_of(turn.fate));
  return slice_event(
      *turn.lane + 1, step.label() + suffix, step.kind, turn.start, turn.end,
      fmt::format(R"("project":{},"variant":{},"source":{},"outcome":"{}","why":{},)"
                  R"("peak_memory":{},"shared_with":{},"critical":{})",
                  json_string(step.scope), json_string(step.cell), json_string(step.unit),
                  name_of(turn.fate), json_string(turn.note), turn.memory, shared_with, critical));
}

}  // namespace

std::string timings_trace(const Timeline& timeline, double seconds) {
  Strings events{name_event("process", kMainThread, "kernmill build"),
                 name_event("thread", kMainThread, "kernmill"),
                 slice_event(kMainThread, "setup", "phase", 0, timeline.first),
                 slice_event(kMainThread, "steps", "phase", timeline.first, timeline.last),
                 slice_event(kMainThread, "output", "phase", timeline.last, seconds)};
  for (size_t lane = 1; lane <= timeline.lanes.size(); ++lane) {
    events.push_back(name_event("thread", lane, timeline.lanes[lane - 1] ? "farm" : "core"));
  }
  std::vector<size_t> sharers(timeline.turns.size());
  for (const Turn& turn : timeline.turns) {
    if (turn.source) ++sharers[*turn.source];
  }
  for (size_t i = 0; i < timeline.turns.size(); ++i) {
    if (!timeline.turns[i].lane) continue;
    events.push_back(turn_event(timeline.turns[i], sharers[i],
                                std::ranges::binary_search(timeline.critical_path, i)));
  }
  for (const auto& [time, bytes] : timeline.memory) {
    events.push_back(
        fmt::format(R"({{"ph":"C","pid":{},"name":"memory","ts":{},"args":{{"bytes":{}}}}})",
                    kMainThread, microseconds(time), bytes));
  }
  return fmt::format("{{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n{}\n]}}\n",
                     join(events, ",\n"));
}

}  // namespace km

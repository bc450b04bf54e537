#include "pipeline/build_report.hpp"

#include <set>

#include "base/console.hpp"

namespace km {

void print_graph_warnings(const BuildGraph& build) {
  for (const std::string& message : build.notes.messages) console::warning(message);
  Strings uncached;
  for (const Fallback& fallback : build.notes.fallbacks) {
    if (fallback.shortcut != "sharing") continue;
    uncached.push_back(
        fmt::format("{} is compiled whole, and not cached: {}", fallback.unit, fallback.reason));
  }
  drop_repeats(uncached);
  for (const std::string& message : uncached) console::warning(message);
}

void print_fallbacks(const std::vector<Fallback>& fallbacks, bool explain) {
  std::set<std::pair<std::string, std::string>> units;
  Strings reasons;
  for (const Fallback& fallback : fallbacks) {
    if (fallback.shortcut == "sharing") continue;
    units.emplace(fallback.project, fallback.unit);
    reasons.push_back(fmt::format("no {} for {}{}: {}", fallback.shortcut, fallback.unit,
                                  fallback.arch.empty() ? "" : " " + fallback.arch,
                                  fallback.reason));
  }
  if (units.empty()) return;
  drop_repeats(reasons);
  console::print(explain ? join(reasons, "\n")
                         : fmt::format("{} missed a shortcut; --explain or --timings says why",
                                       count_of(units.size(), "source")));
}

Value fallbacks_json(const std::vector<Fallback>& fallbacks) {
  Value list = Value::list();
  for (const Fallback& fallback : fallbacks) {
    list.push(Value::table()
                  .set("project", fallback.project)
                  .set("variant", fallback.cell)
                  .set("source", fallback.unit)
                  .set("shortcut", fallback.shortcut)
                  .set("arch", fallback.arch)
                  .set("reason", fallback.reason));
  }
  return list;
}

Value build_report(const std::vector<BuiltVariant>& variants, const BuildGraph& build,
                   const Progress& progress) {
  Strings written;
  Strings failed;
  Value outputs = Value::list();
  for (const BuiltVariant& variant : variants) {
    const Cell& cell = variant.goal->cell;
    (variant.written ? written : failed).push_back(cell.name());
    if (!variant.written) continue;
    outputs.push(Value::table()
                     .set("project", cell.project->name)
                     .set("variant", cell.name())
                     .set("id", cell.project->hub ? Value(variant.goal->id) : Value())
                     .set("path", variant.path.string()));
  }
  // Every kind is always there, so that a reader need not guess at a missing one.
  std::map<std::string, Tally> tallies = progress.tallies();
  for (const char* kind : {"preprocess", "cc",         "cxx",         "cudafe++",    "cicc",
                           "ptxas",      "fatbinary",  "host",        "nvcc",        "narrow",
                           "slice",      "rename",     "slice-check", "device-link", "stub",
                           "link",       "link-check", "reference",   "verify-host", "verify"}) {
    tallies.try_emplace(kind);
  }
  Value steps = Value::table();
  for (const auto& [kind, tally] : tallies) {
    steps.set(kind, Value::table()
                        .set("ran", tally.ran)
                        .set("remote", tally.remote)
                        .set("cached", tally.cached)
                        .set("failed", tally.failed)
                        .set("declined", tally.declined)
                        .set("seconds", tally.seconds)
                        .set("peak_memory", tally.peak_memory));
  }
  return Value::table()
      .set("format", 1)
      .set("variants", written)
      .set("failed", failed)
      .set("outputs", outputs)
      .set("steps", steps)
      .set("fallbacks", fallbacks_json(build.notes.fallbacks));
}

}  // namespace km

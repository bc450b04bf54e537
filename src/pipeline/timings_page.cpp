#include "pipeline/timings_page.hpp"

#include <unordered_map>

#include "base/embedded.hpp"
#include "engine/farm.hpp"
#include "formats/document.hpp"
#include "pipeline/build_report.hpp"

namespace km {
namespace {

// Turns repeat a few texts many times, so their rows hold indices into this.
class TextTable {
 public:
  size_t operator()(std::string_view text) {
    const auto [entry, added] = indices_.try_emplace(std::string(text), texts_.size());
    if (added) texts_.emplace_back(text);
    return entry->second;
  }
  const Strings& texts() const { return texts_; }

 private:
  std::unordered_map<std::string, size_t> indices_;
  Strings texts_;
};

std::string or_null(std::optional<size_t> index) { return index ? std::to_string(*index) : "null"; }

// model.js reads the columns in this order.
std::string turn_row(const Turn& turn, TextTable& text) {
  const Step& step = *turn.step;
  return fmt::format("[{},{},{},{},{},{},{},{:.4f},{:.4f},{},{},{}]", text(step.kind),
                     text(step.scope), text(step.cell), text(step.unit), text(step.detail),
                     text(name_of(turn.fate)), text(turn.note), turn.start, turn.end,
                     or_null(turn.lane), turn.memory, or_null(turn.source));
}

Value summary(const Timeline& timeline, const BuildFacts& facts) {
  Value path = Value::list();
  for (const size_t turn : timeline.critical_path) path.push(turn);
  Value lanes = Value::list();
  for (const bool remote : timeline.lanes) lanes.push(remote ? "farm" : "core");
  Value farm;
  if (const Farm* used = facts.limits.farm) {
    const FarmTally tally = used->tally();
    farm = Value::table().set("uploaded", tally.uploaded).set("downloaded", tally.downloaded);
  }
  return Value::table()
      .set("version", std::string(program_version()))
      .set("projects", facts.projects)
      .set("result", facts.result)
      .set("ended", facts.ended)
      .set("seconds", facts.seconds)
      .set("cpuSeconds", facts.cpu_seconds)
      .set("jobs", size_t{facts.limits.jobs})
      .set("memoryLimit", facts.limits.memory)
      .set("trace", facts.trace_name)
      .set("lanes", lanes)
      .set("farm", farm)
      .set("first", timeline.first)
      .set("last", timeline.last)
      .set("criticalPath", path)
      .set("fallbacks", fallbacks_json(facts.fallbacks));
}

// The long lists are written directly: as Values they would take ten times the time and room.
std::string page_data(const Timeline& timeline, const BuildFacts& facts) {
  TextTable text;
  Strings turns;
  for (const Turn& turn : timeline.turns) turns.push_back(turn_row(turn, text));
  Strings samples;
  for (const auto& [time, bytes] : timeline.memory) {
    samples.push_back(fmt::format("[{:.4f},{}]", time, bytes));
  }
  return fmt::format(R"({{"build":{},"texts":{},"turns":[{}],"memory":[{}]}})",
                     to_json(summary(timeline, facts)), to_json(text.texts()), join(turns, ",\n"),
                     join(samples, ","));
}

std::string part(const std::string& name) {
  return std::string(embedded("templates/timings/" + name));
}

}  // namespace

std::string timings_page(const Timeline& timeline, const BuildFacts& facts) {
  std::string page = replace_all(part("page.html"), "@STYLE@", part("page.css"));
  page = replace_all(page, "@SCRIPT@",
                     part("format.js") + part("model.js") + part("chart.js") + part("page.js"));
  // Last, as users' text may spell a placeholder. Without `<` it cannot end its element.
  return replace_all(page, "@DATA@", replace_all(page_data(timeline, facts), "<", "\\u003c"));
}

}  // namespace km

#include "release/publish_report.hpp"

#include <fstream>

#include "base/console.hpp"
#include "base/process.hpp"
#include "base/utf8.hpp"
#include "publish/secrets.hpp"
#include "publish/uv_pins.hpp"

namespace km {

Value publish_json(const Shipment& shipment, const std::vector<Served>& served, bool sent) {
  Value places = Value::list();
  for (const auto& [name, destination] : served) {
    for (const Place& place : destination->places) {
      Value changes = Value::list();
      for (const auto& [action, file, size] : place.changes) {
        changes.push(Value::table()
                         .set("action", action)
                         .set("name", file)
                         .set("size", size ? Value(size_t{*size}) : Value()));
      }
      Value pins = Value::list();
      for (const auto& [variants, toml] : place.pins) {
        pins.push(Value::table().set("variants", variants).set("toml", toml));
      }
      Value entry = Value::table().set("to", name).set("url", scrub(place.url));
      for (const Value& fact : place.facts.entries()) entry.set(fact.key(), fact);
      places.push(entry.set("changes", changes).set("pins", pins));
    }
  }
  return Value::table()
      .set("format", 1)
      .set("name", text_or_null(shipment.name))
      .set("version", text_or_null(shipment.release.version))
      .set("commit", text_or_null(shipment.release.commit))
      .set("sent", sent)
      .set("places", places);
}

std::string plan_text(const std::vector<Served>& served) {
  Strings rows;
  for (const auto& [name, destination] : served) {
    for (const Place& place : destination->places) {
      rows.push_back(place.name);
      for (const auto& [action, file, size] : place.changes) {
        rows.push_back(fmt::format("  {:<8} {}{}", action, printable(file),
                                   size ? fmt::format(" ({})", format_size(*size)) : ""));
      }
    }
  }
  return join(rows, "\n");
}

std::string outcome_text(const std::vector<Served>& served) {
  Strings rows;
  for (const auto& [name, destination] : served) {
    for (const Place& place : destination->places) {
      const bool same = std::ranges::all_of(
          place.changes, [](const Change& change) { return change.action == "keep"; });
      const bool draft = place.facts.find("draft").boolean_or(false);
      rows.push_back(fmt::format("{} {}{}{}", place.name, same ? "was up to date" : "is published",
                                 draft ? " as a draft" : "",
                                 place.url.empty() ? "" : ": " + scrub(place.url)));
    }
  }
  return join(rows, "\n");
}

std::string pins_to_print(const std::vector<Served>& served) {
  std::vector<UvPin> pins;
  for (const auto& [name, destination] : served) {
    if (!pins.empty()) break;
    for (const Place& place : destination->places) append(pins, place.pins);
  }
  return pins_text(pins);
}

void write_job_summary(const Shipment& shipment, const std::vector<Served>& served) {
  const std::string path = get_env("GITHUB_STEP_SUMMARY");
  if (path.empty()) return;
  std::string text = shipment.name.empty() ? "\n## Published\n"
                                           : fmt::format("\n## Published `{}`\n", shipment.name);
  for (const auto& [name, destination] : served) {
    for (const Place& place : destination->places) {
      text += fmt::format("\n`{}`{}\n", replace_all(place.name, "`", "'"),
                          place.url.empty() ? "" : fmt::format(": <{}>", scrub(place.url)));
      for (const UvPin& pin : place.pins)
        text += fmt::format("\n```toml\n{}```\n", pins_text({pin}));
    }
  }
  // The release is out, so this must not fail it.
  if (!(std::ofstream(path, std::ios::app) << text << std::flush)) {
    console::warning("cannot write the job summary to " + path);
  }
}

}  // namespace km

#include "engine/history.hpp"

#include "base/hash.hpp"
#include "engine/fields.hpp"

namespace km {
namespace {

std::string cost_name(const Step& step) {
  return replace_all(fmt::format("{} {}", step.kind, step.detail), " ", "/");
}
std::string key_name(const Step& step) { return fmt::format("{}@{}", cost_name(step), step.cell); }

}  // namespace

History::Entries History::read(const std::string& title) const {
  Entries entries;
  for (auto& [name, value] : read_fields(dir_ / sha256(title))) entries[name] = std::move(value);
  return entries;
}

History::Page& History::page_of(const Step& step) {
  const auto [page, fresh] = pages_.try_emplace(fmt::format("{}\n{}", step.scope, step.unit));
  if (fresh) page->second.stored = read(page->first);
  return page->second;
}

void History::set(const Step& step, const std::string& name, const std::string& value) {
  Page& page = page_of(step);
  if (page.stored[name] != value) page.changed[name] = page.stored[name] = value;
}

std::optional<Cost> History::cost(const Step& step) {
  const Entries& entries = page_of(step).stored;
  const auto found = entries.find(cost_name(step));
  const Strings words = found == entries.end() ? Strings{} : split(found->second, " ");
  if (words.size() != 2) return std::nullopt;
  return Cost{static_cast<double>(parse_number(words[0]).value_or(0)) / 1000,
              parse_number(words[1]).value_or(0)};
}

void History::set_cost(const Step& step, const Cost& cost) {
  set(step, cost_name(step), fmt::format("{:.0f} {}", cost.seconds * 1000, cost.memory));
}

std::string History::last_key(const Step& step) { return page_of(step).stored[key_name(step)]; }

void History::set_last_key(const Step& step, const std::string& key) {
  set(step, key_name(step), key);
}

void History::save() {
  for (auto& [name, page] : pages_) {
    if (page.changed.empty()) continue;
    // Another build may have saved since we read.
    Entries entries = std::exchange(page.changed, {});
    entries.merge(read(name));
    Fields fields;
    for (const auto& [label, value] : entries) fields.push_back({label, value});
    write_fields(dir_ / sha256(name), fields);
  }
}

}  // namespace km

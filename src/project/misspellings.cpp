#include "project/misspellings.hpp"

#include "base/glob.hpp"
#include "project/distribution.hpp"

namespace km {
namespace {

bool looks_like_ours(const std::string& name) { return !typo_hint(name, {"kernmill"}).empty(); }

void check_build_system(const Value& table) {
  const Value backend = table.find("build-backend");
  const std::string name = backend.string_or("");
  if (name != kBackend && looks_like_ours(name.substr(0, name.find_first_of(".:"))) &&
      !table.find("backend-path"))
    backend.choice({kBackend});
  const Strings keys{"requires", "build-backend", "backend-path"};
  for (const Value& entry : table.entries()) {
    if (!contains(keys, entry.key()) && !typo_hint(entry.key(), keys).empty())
      table.allow_only(keys);
  }
}

// Of the table, and of those in its `when` and `groups`.
void collect_includes(const Value& table, std::vector<Value>& items) {
  append(items, table.find("include").items());
  for (const char* key : {"when", "groups"}) {
    for (const Value& inner : table.find(key).entries()) collect_includes(inner, items);
  }
}

// With the first name that does not exist replaced by one like it. Empty if there is none.
std::string corrected(const fs::path& root, const fs::path& path) {
  fs::path fixed;
  bool changed = false;
  for (const fs::path& name : path) {
    std::error_code ignored;
    if (changed || is_glob(name.native()) || fs::exists(root / fixed / name, ignored)) {
      fixed /= name;
      continue;
    }
    const Strings siblings = folder_entries(root / fixed);
    const std::string hint = typo_hint(name.native(), siblings);
    const auto meant = std::ranges::find_if(siblings, [&](const std::string& sibling) {
      return has(hint, fmt::format("`{}`", sibling));
    });
    if (meant == siblings.end()) return {};
    fixed /= *meant;
    changed = true;
  }
  return changed ? fixed.string() : "";
}

}  // namespace

void check_table_names(const Value& pyproject) {
  const auto refuse = [](const Value& table) {
    table.fail("is not where kernmill's settings go", "did you mean `tool.kernmill`?");
  };
  for (const Value& table : pyproject.entries()) {
    if (looks_like_ours(table.key())) refuse(table);
    if (table.type() != Value::Type::table || typo_hint(table.key(), {"tool"}).empty()) continue;
    for (const Value& tool : table.entries()) {
      if (looks_like_ours(tool.key()) && (table.key() != "tool" || tool.key() != "kernmill"))
        refuse(tool);
    }
  }
  check_build_system(pyproject.find("build-system"));
}

void check_include_folders(const Value& settings, const fs::path& root,
                           const Generators& generators) {
  std::vector<Value> items;
  collect_includes(settings.find("defaults"), items);
  for (const Value& table : settings.find("targets").entries()) collect_includes(table, items);
  Strings listed;
  for (const Value& item : items) listed.push_back(read_path(item));
  for (size_t i = 0; i < items.size(); ++i) {
    if (listed[i].starts_with('/') || has(listed[i], "{name}") || generators.reach(listed[i]))
      continue;
    const std::string meant = corrected(root, listed[i]);
    if (meant.empty() || !is_dir(root / meant)) continue;
    // Folders such as sm80 and sm90 are alike, but no typos of each other.
    const auto letters = [](std::string text) {
      std::erase_if(text, [](char c) { return c >= '0' && c <= '9'; });
      return text;
    };
    if (letters(meant) == letters(listed[i])) continue;
    items[i].fail(fmt::format("names {}, which does not exist", listed[i]),
                  fmt::format("did you mean `{}`?", meant));
  }
}

std::string path_hint(const fs::path& root, const std::string& path) {
  const std::string meant = corrected(root, path);
  return meant.empty() ? "" : fmt::format("did you mean `{}`?", meant);
}

}  // namespace km

#include "project/entry_points.hpp"

#include "base/utf8.hpp"

namespace km {
namespace {

bool is_plain_name(std::string_view name) {
  return !name.empty() && name.find_first_not_of('.') != std::string_view::npos &&
         std::ranges::all_of(name, [](char c) {
           return is_word_char(c) || c == '.' || c == '-' || c == '+' || (c & 0x80) != 0;
         });
}

// A script's name becomes a file's; any other only has to survive an INI reader.
void check_name(const Value& entry, bool script) {
  const std::string& name = entry.key();
  const bool readable = !name.empty() && trim(name) == name && !has_any(name, {"=", "\n", "\r"}) &&
                        !starts_with_any(name, {"[", "#", ";"});
  if (script ? !is_plain_name(name) : !readable) {
    entry.fail("is not a valid name for an entry point", "use letters, digits, `-`, `_` and `.`");
  }
}

std::string read_reference(const Value& entry, bool script) {
  const std::string text(trim(entry.string()));
  const size_t extras = text.ends_with(']') ? text.find('[') : std::string::npos;
  const std::string_view reference = trim(std::string_view(text).substr(0, extras));
  const size_t colon = reference.find(':');
  const bool object = colon == std::string_view::npos
                          ? !script
                          : is_dotted_identifier(trim(reference.substr(colon + 1)));
  if (!object || !is_dotted_identifier(trim(reference.substr(0, colon))) ||
      has_any(text, {"\n", "\r"})) {
    entry.fail(fmt::format("cannot be \"{}\"", printable(text)),
               "write it like \"package.module:function\"");
  }
  return text;
}

std::string section(std::string_view group, const Value& table, bool scripts) {
  std::string rows;
  for (const Value& entry : table.entries()) {
    if (entry.type() == Value::Type::table) {
      entry.fail("is a nested table", "put a name that has dots in quotes");
    }
    check_name(entry, scripts);
    rows += fmt::format("{} = {}\n", entry.key(), read_reference(entry, scripts));
  }
  return rows.empty() ? "" : fmt::format("[{}]\n{}\n", group, rows);
}

}  // namespace

bool is_dotted_identifier(std::string_view text) {
  const Strings names = split(text, ".");
  return !names.empty() && join(names, ".") == text &&
         std::ranges::all_of(names, [](const std::string& name) {
           const auto letter = [](char c) { return is_word_char(c) || (c & 0x80) != 0; };
           return !parse_number(name.substr(0, 1)) && std::ranges::all_of(name, letter);
         });
}

std::string entry_points_text(const Value& project) {
  std::string text = section("console_scripts", project.find("scripts"), true) +
                     section("gui_scripts", project.find("gui-scripts"), true);
  for (const Value& group : project.find("entry-points").entries()) {
    if (is_one_of(group.key(), {"console_scripts", "gui_scripts"})) {
      group.fail("is not allowed there", "use [project.scripts] or [project.gui-scripts]");
    }
    if (!is_plain_name(group.key())) {
      group.fail("is not a valid name for a group", "use letters, digits, `_` and `.`");
    }
    text += section(group.key(), group, false);
  }
  return text;
}

}  // namespace km

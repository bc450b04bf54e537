#include "formats/tool_output.hpp"

namespace km {

Strings parse_depfile(std::string_view text) {
  Strings words{""};
  const size_t colon = text.find(": ");
  for (size_t i = colon; colon != std::string_view::npos && ++i < text.size() && text[i] != '\n';) {
    const char c = text[i];
    const char next = i + 1 < text.size() ? text[i + 1] : '\0';
    if ((c == '\\' && (next == ' ' || next == '\t' || next == '#')) || (c == '$' && next == '$')) {
      words.back() += text[++i];
    } else if (c == ' ' || (c == '\\' && next == '\n')) {
      if (c == '\\') ++i;
      if (!words.back().empty()) words.emplace_back();
    } else {
      words.back() += c;
    }
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

std::optional<Strings> take_search_list(std::string& log) {
  Strings dirs;
  std::string rest;
  bool in_list = false;
  bool complete = false;
  for (const std::string_view line : lines(log)) {
    if (starts_with_any(line,
                        {"ignoring nonexistent directory \"", "ignoring duplicate directory \""})) {
      const size_t first = line.find('"') + 1;
      append_new(dirs, {std::string(line.substr(first, line.rfind('"') - first))});
    } else if (line.ends_with("search starts here:")) {
      in_list = true;
    } else if (line == "End of search list.") {
      in_list = false;
      complete = true;
    } else if (in_list && line.starts_with(' ')) {
      append_new(dirs, {std::string(line.substr(1))});
    } else if (!line.starts_with("  as it is a non-system directory")) {
      rest.append(line).append("\n");
    }
  }
  log = rest;
  return complete ? std::optional(dirs) : std::nullopt;
}

std::vector<ArchiveMember> parse_link_map(std::string_view text) {
  std::vector<ArchiveMember> members;
  const size_t title = text.find("Archive member included");
  if (title == std::string_view::npos) return members;
  const size_t start = text.find("\n\n", title) + 2;
  // An entry is "archive(member)" and then "file (symbol)", on one line or two.
  const std::string block =
      replace_all(text.substr(start, text.find("\n\n", start) - start), "\n ", " ");
  for (const std::string_view line : lines(block)) {
    const size_t open = line.find(".a(");
    const size_t close = line.find(") ", open);
    const size_t symbol = line.find(" (", close);
    if (symbol == std::string_view::npos) continue;
    const size_t name = line.rfind('/', open) + 1;
    members.push_back({std::string(line.substr(name, open + 2 - name)),
                       std::string(line.substr(open + 3, close - open - 3)),
                       std::string(trim(line.substr(close + 1, symbol - close))),
                       std::string(line.substr(symbol + 2, line.size() - symbol - 3))});
  }
  return members;
}

}  // namespace km

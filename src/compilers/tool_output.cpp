#include "compilers/tool_output.hpp"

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

std::vector<ArchiveUse> parse_link_map(std::string_view text) {
  std::vector<ArchiveUse> uses;
  ArchiveUse definition;
  // A symbol's line names the file that defines it; indented lines below, those that use it.
  for (const std::string_view line :
       lines(text.substr(std::min(text.find("\nCross Reference Table"), text.size())))) {
    const size_t space = std::min(line.find(' '), line.size());
    const std::string_view file = trim(line.substr(space));
    const size_t open = file.ends_with(')') ? file.rfind(".a(") : std::string_view::npos;
    const std::string name(open == std::string_view::npos ? file
                                                          : file.substr(file.rfind('/', open) + 1));
    if (space == 0) {
      if (definition.archive.empty() || name.empty()) continue;
      uses.push_back(definition);
      uses.back().wanted_by = name;
    } else if (open == std::string_view::npos) {
      definition = {};
    } else {
      const size_t member = name.rfind('(');
      definition = {name.substr(0, member),
                    name.substr(member + 1, name.size() - member - 2),
                    {},
                    std::string(line.substr(0, space))};
    }
  }
  return uses;
}

}  // namespace km

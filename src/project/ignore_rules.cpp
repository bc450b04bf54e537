#include "project/ignore_rules.hpp"

#include <fnmatch.h>

#include "base/glob.hpp"

namespace km {
namespace {

// A backslash keeps the blank after it.
std::string without_final_blanks(std::string_view line) {
  if (line.ends_with('\r')) line.remove_suffix(1);
  size_t end = 0;
  for (size_t at = 0; at < line.size(); ++at) {
    if (line[at] != ' ') end = (line[at] == '\\' ? ++at : at) + 1;
  }
  return std::string(line.substr(0, end));
}

}  // namespace

IgnoreRules::IgnoreRules(std::string_view text, std::string folder, bool fold_case,
                         std::shared_ptr<const IgnoreRules> outer)
    : folder_(std::move(folder)), flags_(fold_case ? FNM_CASEFOLD : 0), outer_(std::move(outer)) {
  // git takes a file with only CRs for one line, and would let out all that it lists.
  for (const std::string& line : split(text, has(text, "\n") ? "\n" : "\r")) {
    if (line.starts_with('#')) continue;
    Rule rule{without_final_blanks(line)};
    std::string& pattern = rule.pattern;
    rule.negated = pattern.starts_with('!');
    if (rule.negated) pattern.erase(0, 1);
    rule.only_folders = pattern.ends_with('/');
    if (rule.only_folders) pattern.pop_back();
    rule.anchored = has(pattern, "/");
    // It matches what is in the folder, and not the folder.
    if (pattern.ends_with("/**")) pattern += "/*";
    // To git, "./x" is no name of x.
    if (!pattern.empty() && !contains(split(pattern, "/"), ".")) rules_.push_back(std::move(rule));
  }
}

bool IgnoreRules::match(const std::string& path, bool is_folder) const {
  const char* name = path.c_str() + path.rfind('/') + 1;
  const std::string_view inner = std::string_view(path).substr(folder_.size() + 1);
  for (auto rule = rules_.rbegin(); rule != rules_.rend(); ++rule) {
    if (rule->only_folders && !is_folder) continue;
    if (rule->anchored ? glob_matches(rule->pattern, inner, flags_)
                       : fnmatch(rule->pattern.c_str(), name, flags_) == 0) {
      return !rule->negated;
    }
  }
  return outer_ && outer_->match(path, is_folder);
}

}  // namespace km

#include "base/glob.hpp"

#include <fnmatch.h>

namespace km {
namespace {

Strings names_of(std::string_view path) {
  Strings names = split(path, "/");
  std::erase(names, ".");
  return names;
}

// With no way to escape them, a name may hold brackets itself.
bool name_matches(const std::string& pattern, const std::string& name, int flags = FNM_NOESCAPE) {
  return (flags == FNM_NOESCAPE && pattern == name) ||
         fnmatch(pattern.c_str(), name.c_str(), flags) == 0;
}

// Element `n` says whether the parts match the path's first `n` names.
std::vector<char> matched_prefixes(const Strings& parts, std::string_view path,
                                   int flags = FNM_NOESCAPE) {
  const Strings names = names_of(path);
  std::vector<char> matched(names.size() + 1);
  matched[0] = true;
  for (const std::string& part : parts) {
    std::vector<char> next(matched.size());
    for (size_t n = 0; n < next.size(); ++n) {
      next[n] = part == "**" ? matched[n] || (n > 0 && next[n - 1])
                             : n > 0 && matched[n - 1] && name_matches(part, names[n - 1], flags);
    }
    matched = std::move(next);
  }
  return matched;
}

}  // namespace

bool is_glob(std::string_view text) { return text.find_first_of("*?[") != std::string_view::npos; }

bool glob_matches(std::string_view pattern, std::string_view path) {
  return glob_matches(pattern, path, FNM_NOESCAPE);
}

bool glob_matches(std::string_view pattern, std::string_view path, int flags) {
  return matched_prefixes(names_of(pattern), path, flags).back();
}

bool glob_covers(std::string_view pattern, std::string_view path) {
  return contains(matched_prefixes(names_of(pattern), path), true);
}

bool glob_may_match_below(std::string_view pattern, std::string_view folder) {
  Strings parts = names_of(pattern);
  if (!parts.empty() && parts.back() != "**") parts.pop_back();
  for (; !parts.empty(); parts.pop_back()) {
    if (matched_prefixes(parts, folder).back()) return true;
  }
  return false;
}

bool leads_back(const fs::path& dir) {
  if (!fs::is_symlink(dir)) return false;
  return lies_in(fs::canonical(fs::absolute(dir).parent_path()), fs::canonical(dir));
}

}  // namespace km

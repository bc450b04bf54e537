#include "base/glob.hpp"

#include <fnmatch.h>

#include <set>

namespace km {
namespace {

Strings names_of(std::string_view path) {
  Strings names = split(path, "/");
  std::erase(names, ".");
  return names;
}

// A name may hold brackets itself.
bool name_matches(const std::string& pattern, const std::string& name) {
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), FNM_NOESCAPE) == 0;
}

// Element `n` says whether the pattern matches the path's first `n` names.
std::vector<bool> matched_prefixes(std::string_view pattern, std::string_view path) {
  const Strings names = names_of(path);
  std::vector<bool> matched(names.size() + 1);
  matched[0] = true;
  for (const std::string& part : names_of(pattern)) {
    std::vector<bool> next(matched.size());
    for (size_t n = 0; n < next.size(); ++n) {
      next[n] = part == "**" ? matched[n] || (n > 0 && next[n - 1])
                             : n > 0 && matched[n - 1] && name_matches(part, names[n - 1]);
    }
    matched = std::move(next);
  }
  return matched;
}

struct Expansion {
  const fs::path& root;
  Strings parts;
  const std::function<bool(const fs::path&)>& enter;
  std::set<std::string> found;
  std::set<std::pair<std::string, size_t>> visited;  // several `**` reach a folder in many ways

  void visit(const fs::path& path, size_t at) {
    if (!visited.emplace(path, at).second) return;
    if (at == parts.size()) {
      if (is_file(root / path)) found.insert(path);
      return;
    }
    if (!is_glob(parts[at])) return visit(path / parts[at], at + 1);
    const bool deep = parts[at] == "**";
    if (deep) visit(path, at + 1);
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator(root / path, ignored)) {
      const std::string name = entry.path().filename();
      if (!name_matches(parts[at], name)) continue;
      if (!entry.is_directory(ignored)) {
        if (at + 1 == parts.size()) visit(path / name, at + 1);
      } else if (!leads_back(entry.path()) && (!enter || enter(entry.path()))) {
        visit(path / name, deep ? at : at + 1);
      }
    }
  }
};

}  // namespace

bool is_glob(std::string_view text) { return text.find_first_of("*?[") != std::string_view::npos; }

bool glob_matches(std::string_view pattern, std::string_view path) {
  return matched_prefixes(pattern, path).back();
}

bool glob_covers(std::string_view pattern, std::string_view path) {
  return contains(matched_prefixes(pattern, path), true);
}

Strings expand_glob(const fs::path& root, std::string_view pattern,
                    const std::function<bool(const fs::path&)>& enter) {
  Expansion expansion{root, names_of(pattern), enter};
  expansion.visit({}, 0);
  return {expansion.found.begin(), expansion.found.end()};
}

bool leads_back(const fs::path& dir) {
  if (!fs::is_symlink(dir)) return false;
  return lies_in(fs::canonical(fs::absolute(dir).parent_path()), fs::canonical(dir));
}

}  // namespace km

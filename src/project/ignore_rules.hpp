// The patterns of a .gitignore, as gitignore(5) defines them. They are matched here and not by
// git, since they count in folders that have no repository, on machines that have no git.
#pragma once

#include <memory>

#include "base/files.hpp"

namespace km {

class IgnoreRules {
 public:
  // `folder` is absolute, with no final slash. These rules take precedence over `outer`.
  IgnoreRules(std::string_view text, std::string folder, bool fold_case,
              std::shared_ptr<const IgnoreRules> outer);

  // `path` is absolute, and lies below the folder. Says nothing of the folders on its way.
  bool match(const std::string& path, bool is_folder) const;

 private:
  struct Rule {
    std::string pattern;
    bool negated = false;
    bool only_folders = false;
    bool anchored = false;  // else it is matched to the last name
  };

  std::vector<Rule> rules_;
  std::string folder_;
  int flags_;  // for fnmatch
  std::shared_ptr<const IgnoreRules> outer_;
};

}  // namespace km

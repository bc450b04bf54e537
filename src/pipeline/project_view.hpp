// The project as compilers see it once its generators have run, in the cache: links to the
// project's own files, and the generated ones among them. So an `#include` finds either kind from
// the other, by whatever relative path, and the project's folder is never written.
#pragma once

#include <set>

#include "pipeline/generator_step.hpp"

namespace km {

class ProjectViews {
 public:
  explicit ProjectViews(const Project& project);

  // Brings the view that `key` names up to date, and returns its root. Files that are right already
  // are not touched, since another build may be reading them.
  fs::path update(const std::string& key, const GeneratedFiles& files) const;

 private:
  void mirror(const fs::path& from, const fs::path& to, const GeneratedFiles& files) const;

  const Project& project_;
  fs::path top_;  // the root, or the folder above it that holds all that compilers read
  // Those with such files. Any other is one link, though `..` then leads out of the view.
  std::set<fs::path> folders_;
};

// Removes the views that no build has used of late, or all.
void sweep_views(bool all = false);

}  // namespace km

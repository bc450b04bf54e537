// Where the cells of a project are built, one after another.
//
// Paths reach objects, through `__FILE__` and debug information. So this one depends only on the
// project's name, and each cell's Torch and CUDA appear at the same place in it. It lies in the
// temporary folder, since build scripts break on paths that the cache's may have.
#pragma once

#include "base/locks.hpp"
#include "launcher/work_root.hpp"

namespace km {

class WorkFolder {
 public:
  // Waits for another build of that name, and starts empty.
  explicit WorkFolder(const std::string& name);
  WorkFolder(const WorkFolder&) = delete;
  WorkFolder& operator=(const WorkFolder&) = delete;
  ~WorkFolder();
  void clear() const;
  fs::path operator/(const fs::path& inner) const { return path_ / inner; }
  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
  NamedLock lock_;
};

// Gives `to` a link to each entry of `from` that it lacks.
void link_entries_of(const fs::path& from, const fs::path& to);

}  // namespace km

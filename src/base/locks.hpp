// Coordination between processes. The kernel releases every lock here when its holder dies.
#pragma once

#include "base/files.hpp"

namespace km {

// Waits until it alone holds `name`. All names share one empty file, by byte ranges.
class NamedLock {
 public:
  NamedLock(const fs::path& file, std::string_view name, const std::function<void()>& on_wait = {});
  int descriptor() const { return fd_.get(); }

 private:
  Fd fd_;
};

// Waits until it alone holds the folder, and leaves no file in it.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& dir);

 private:
  Fd fd_;
};

// A private folder in `parent`, removed at the end of its scope. Those of killed processes are
// removed when the next one is made.
class ScratchDir {
 public:
  explicit ScratchDir(const fs::path& parent);
  ScratchDir(const ScratchDir&) = delete;
  ScratchDir& operator=(const ScratchDir&) = delete;
  ~ScratchDir();
  // Removes the scratch folders and temporary files of killed processes, if `parent` has any.
  static void sweep(const fs::path& parent);
  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
  Fd owner_;
};

// Sweeps a project's folder and those in it, where any command may have been killed.
void sweep_project(const fs::path& root);

}  // namespace km

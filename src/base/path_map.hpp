// Compilers run in an empty folder, where links with fixed names lead to the project and to the
// toolchains. So neither a command nor its output depends on where those really are.
#pragma once

#include "base/text.hpp"

namespace km {

// A real folder, seen under `name`.
struct Mount {
  std::string name;
  std::string dir;
  // Identifies the content of a folder that never changes. Empty for one that may.
  std::string seal;
  // No link is made, though messages may name files in it.
  bool hidden = false;
  // If set, `dir` is a view of this folder: links to its files, and some files of its own.
  std::string origin;
};

struct PathMap {
  std::vector<Mount> mounts;

  // The mount that `path` lies in, or null.
  const Mount* mount_of(std::string_view path) const;
  // Where a path is on disk. Empty for a relative one that lies in no mount.
  std::string to_real(std::string_view path) const;
  // The same for people, who should edit a file itself and not a view's link to it.
  std::string to_shown(std::string_view path) const;
  // Replaces the names of mounts in a message by paths that the user can open.
  std::string with_real_paths(std::string_view text) const;
};

}  // namespace km

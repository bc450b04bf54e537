// Gives each folder that a command names a mount, so that its steps are the same in any checkout.
#pragma once

#include "base/path_map.hpp"
#include "compile/compile.hpp"

namespace km {

// Begins the mounts of Torch's and Python's headers, which build systems pass with -I.
inline constexpr const char* kLibraryMounts = "_lib_";

struct Places {
  Invocation invocation;  // with the mounts' paths
  PathMap real;
  PathMap spelled;  // as in the command, for messages and dependency files
  ShownPaths shown;
  std::string torch_headers;  // its mount, if the command has Torch's include folder
};

// Throws an Error if the object could not get the paths that the compiler would give it.
Places place(const Invocation& invocation);

// Replaces the names of mounts in a text by their folders, of which an empty one is the current.
std::string with_folders(std::string_view text, const PathMap& paths);

}  // namespace km

// Copies the part of this machine that a step's paths lead through, so that each of them leads to
// the same file on a worker, past the same links and `..`.
//
// An absolute path lies under guest::kRoot. A mount is a folder of its own, so that an action is
// the same in any checkout. Only if a path climbs out of it, or enters it from outside, is it a
// link to its real place, as it is here.
#pragma once

#include "base/hash.hpp"
#include "base/path_map.hpp"
#include "farm/input_tree.hpp"

namespace km::farm {

// Relative paths that lie in no mount are passed over.
void mirror(const Strings& paths, const PathMap& mounts, FileDigests& digests, InputTree& tree);

// A file of this machine.
Blob file_blob(const std::string& path, FileDigests& digests);

}  // namespace km::farm

#pragma once

#include "base/files.hpp"

namespace km {

// A temporary folder that is private to this user, and whose path needs no quoting. Throws
// InputError if another user has taken it.
fs::path work_root();

}  // namespace km

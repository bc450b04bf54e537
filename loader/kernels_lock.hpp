// kernels.lock, as `kernels lock` writes it.
#pragma once

#include "loader/metadata.hpp"

namespace km::loader {

struct LockedKernel {
  Dependency wanted;
  std::string commit;
};

// Throws InputError.
std::vector<LockedKernel> read_kernels_lock(const fs::path& file);
// Of the first entry for the repository, and for its version or revision if one is wanted.
std::string locked_commit(const fs::path& file, const Dependency& wanted);

}  // namespace km::loader

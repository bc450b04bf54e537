#include "loader/kernels_lock.hpp"

#include "base/hash.hpp"
#include "formats/document.hpp"
#include "loader/failure.hpp"

namespace km::loader {
namespace {

constexpr const char* kLockAgain = "write it with `kernels lock`";

LockedKernel read_locked_kernel(const Value& entry) {
  if (const Value name = entry.find("repo_id"))
    name.fail("is of `kernels` before 0.17, whose locks are not read", "");
  const Value commit = entry.find("lock").find("commit");
  if (!is_git_hash(lower(commit.string()))) commit.fail("is not a whole commit id", "");
  return {read_dependency(entry.find("dependency")), lower(commit.string())};
}

}  // namespace

std::vector<LockedKernel> read_kernels_lock(const fs::path& file) try {
  const fs::path path = is_dir(file) ? file / "kernels.lock" : file;
  std::vector<LockedKernel> kernels;
  for (const Value& entry : read_json(path).items()) kernels.push_back(read_locked_kernel(entry));
  return kernels;
} catch (const Error& error) {
  throw InputError(error.what(), kLockAgain);
}

std::string locked_commit(const fs::path& file, const Dependency& wanted) {
  const bool any = !wanted.version && wanted.revision.empty();
  for (const LockedKernel& kernel : read_kernels_lock(file)) {
    if (kernel.wanted.repository != wanted.repository) continue;
    if (any || kernel.wanted == wanted) return kernel.commit;
  }
  const std::string at = wanted.version ? fmt::format("v{}", *wanted.version) : wanted.revision;
  throw Failure(KERNMILL_NOT_FOUND,
                fmt::format("{} does not lock {}{}", file.string(), wanted.repository,
                            at.empty() ? "" : " at " + at),
                "add it to [tool.kernels.dependencies], and run `kernels lock`");
}

}  // namespace km::loader

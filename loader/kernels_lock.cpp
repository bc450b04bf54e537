#include "loader/kernels_lock.hpp"

#include "formats/document.hpp"
#include "formats/kernel_name.hpp"
#include "loader/failure.hpp"
#include "loader/hub_client.hpp"

namespace km::loader {
namespace {

constexpr const char* kLockAgain = "write it with `kernels lock`";

LockedKernel read_locked_kernel(const Value& entry) {
  const Value old_name = entry.find("repo_id");
  if (old_name && !is_repository_id(old_name.string())) old_name.fail("is not a repository", "");
  const Value commit = old_name ? entry.find("sha") : entry.find("lock").find("commit");
  if (!is_commit(lower(commit.string()))) commit.fail("is not a whole commit id", "");
  return {old_name ? Dependency{old_name.string()} : read_dependency(entry.find("dependency")),
          lower(commit.string())};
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
  const auto is_any = [](const Dependency& one) { return !one.version && one.revision.empty(); };
  for (const LockedKernel& kernel : read_kernels_lock(file)) {
    if (kernel.wanted.repository != wanted.repository) continue;
    if (is_any(wanted) || is_any(kernel.wanted) || kernel.wanted == wanted) return kernel.commit;
  }
  const std::string at = wanted.version ? fmt::format("v{}", *wanted.version) : wanted.revision;
  throw Failure(KERNMILL_NOT_FOUND,
                fmt::format("{} does not lock {}{}", file.string(), wanted.repository,
                            at.empty() ? "" : " at " + at),
                "add it to [tool.kernels.dependencies], and run `kernels lock`");
}

}  // namespace km::loader

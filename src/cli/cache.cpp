#include "base/locks.hpp"
#include "cli/settings.hpp"
#include "engine/step_cache.hpp"

namespace km::cli {

int cache(std::optional<uint64_t> limit, bool json) {
  const StepCache steps(cache_dir());
  uint64_t freed = 0;
  if (limit) {
    // Making one sweeps away those of killed builds.
    if (is_dir(steps.scratch_parent())) const ScratchDir sweep(steps.scratch_parent());
    freed = steps.trim(*limit);
  }
  const CacheUsage usage = steps.usage();
  if (json) {
    print(to_json(Value::table()
                      .set("path", cache_dir().string())
                      .set("bytes", usage.bytes)
                      .set("limit", cache_limit())
                      .set("records", usage.records)
                      .set("blobs", usage.blobs)
                      .set("freed", freed)));
    return 0;
  }
  if (limit) print("freed " + format_size(freed));
  print(fmt::format("{}: {} of {}, {}", cache_dir().string(), format_size(usage.bytes),
                    format_size(cache_limit()), count_of(usage.records, "step")));
  return 0;
}

}  // namespace km::cli

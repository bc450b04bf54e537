#include "base/locks.hpp"
#include "cli/commands.hpp"
#include "cli/farm_flags.hpp"
#include "cli/shared_flags.hpp"
#include "pipeline/backing.hpp"
#include "pipeline/project_view.hpp"
#include "pipeline/settings.hpp"

namespace km::cli {
namespace {

struct CacheOptions {
  std::string size;
  SharedCacheOptions shared;
  bool json = false;
};

// Trims to `limit` first, if given.
int cache(std::optional<uint64_t> limit, bool json) {
  const StepCache steps(cache_dir());
  uint64_t freed = 0;
  if (limit) {
    ScratchDir::sweep(steps.scratch_parent());
    sweep_views(*limit == 0);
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

// A build only warns of a shared cache that does not work. This fails.
int check_shared(const SharedCacheOptions& options, bool json) {
  const SharedPlace place = shared_place(options);
  const std::string farm = check_farm();
  if (place.location.empty() && farm.empty()) {
    throw InputError("there is no shared cache, and no farm",
                     "set KERNMILL_SHARED_CACHE or --shared-cache; or KERNMILL_REMOTE or --remote");
  }
  const std::string where = place.location.empty() ? "" : try_shared_place(place);
  Value document =
      Value::table().set("location", text_or_null(where)).set("read_only", place.read_only);
  Strings findings;
  if (!where.empty())
    findings.push_back(where + (place.read_only ? " answers" : " can be read and written"));
  if (!farm.empty()) {
    document.set("remote", farm);
    findings.push_back(farm + " runs actions");
  }
  print(json ? to_json(document) : join(findings, "\n"));
  return 0;
}

}  // namespace

void add_cache(Subcommand root) {
  const auto options = std::make_shared<CacheOptions>();
  bool& json = options->json;
  const auto show = [=] { return cache(std::nullopt, options->json); };
  const auto trim = [=] {
    return cache(options->size.empty() ? cache_limit() : size_setting(options->size, "--size"),
                 options->json);
  };
  const Subcommand command =
      root.command("cache", "Show, trim and clear the step cache", json, show);
  command.command("info", "Show its place and size (default)", json, show).alias("stats");
  command.command("trim", "Drop the least recently used steps", json, trim)
      .option("--size", options->size, "Down to this, like 5G (default: the limit)");
  command.command("clear", "Drop every step", json, [=] { return cache(0, options->json); })
      .alias("clean");
  const Subcommand check = command.command("check", "Try the shared cache and the farm", json, [=] {
    return check_shared(options->shared, options->json);
  });
  add_shared_cache_flags(check, options->shared);
  add_farm_flags(check);
}

}  // namespace km::cli

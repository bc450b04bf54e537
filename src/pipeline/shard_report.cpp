#include "pipeline/shard_report.hpp"

#include "base/console.hpp"
#include "pipeline/settings.hpp"

namespace km {

void say_shard_begins(const Shard& shard, const ShardPlan& plan) {
  console::print(fmt::format("shard {}/{} of plan {}: {}, about {:.0f}% of the work", shard.index,
                             shard.count, plan.digest(),
                             count_of(plan.sources(shard.index - 1).size(), "source"),
                             100 * plan.fraction(shard.index - 1)));
}

void say_shard_ended(const Machines& machines, bool complete, double seconds,
                     const std::string& work) {
  const std::string title =
      fmt::format("shard {}/{}", machines.shard->index, machines.shard->count);
  if (!complete)
    return console::error(fmt::format("{} failed ({})", title, work), "finished steps are kept");
  console::print(fmt::format("{} is done in {:.1f} s: {}", title, seconds, work));
  if (!machines.shared.takes_results())
    console::print("its results are only in " + display_path(cache_dir()));
}

Value shard_json(const Shard& shard, const ShardPlan& plan, bool complete) {
  return Value::table()
      .set("index", size_t{shard.index})
      .set("count", size_t{shard.count})
      .set("done", complete)
      .set("plan", plan.digest())
      .set("sources", plan.sources(shard.index - 1));
}

}  // namespace km

// What a build with `--shard` says of itself.
#pragma once

#include "pipeline/machines.hpp"
#include "pipeline/shards.hpp"

namespace km {

void say_shard_begins(const Shard& shard, const ShardPlan& plan);
// `work` counts its steps, in words.
void say_shard_ended(const Machines& machines, bool complete, double seconds,
                     const std::string& work);
Value shard_json(const Shard& shard, const ShardPlan& plan, bool complete);

}  // namespace km

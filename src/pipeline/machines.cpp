#include "pipeline/machines.hpp"

#include "base/console.hpp"
#include "engine/remote_place.hpp"
#include "pipeline/deadline.hpp"
#include "pipeline/settings.hpp"

namespace km {
namespace {

constexpr unsigned kDefaultShards = 8;
constexpr double kUploadSeconds = 60;

Shard parse_shard(const std::string& text) {
  const size_t slash = text.find('/');
  const uint64_t index = parse_number(trim(text.substr(0, slash))).value_or(0);
  const uint64_t count =
      slash == std::string::npos ? 0 : parse_number(trim(text.substr(slash + 1))).value_or(0);
  if (index < 1 || index > count || count > 4096) {
    throw InputError(fmt::format("--shard cannot be \"{}\"", text),
                     "write K/N, like 2/8, where K counts from 1 to N, and N is at most 4096");
  }
  return {static_cast<unsigned>(index), static_cast<unsigned>(count)};
}

std::optional<SlurmRequest> slurm_request(const CellOptions& options) {
  const SlurmOptions& slurm = options.build.slurm;
  if (options.build.executor != "slurm") {
    if (slurm.shards == 0 && slurm.cpus == 0 && slurm.memory.empty() && slurm.options.empty())
      return std::nullopt;
    throw InputError("--shards and the --slurm flags need `--executor slurm`",
                     "add that; to run one shard here, write --shard K/N");
  }
  for (const auto& [set, flag, why] :
       {std::tuple{options.build.plain, "--plain", "it caches nothing that a node could hand over"},
        {options.matrix.local, "--local", "each node would choose a cell of its own"},
        {!options.build.shard.empty(), "--shard", "--shards N sets their number"}}) {
    if (!set) continue;
    throw InputError(fmt::format("`--executor slurm` excludes {}: {}", flag, why),
                     "drop one of them");
  }
  const uint64_t memory = slurm.memory.empty() ? 0 : size_setting(slurm.memory, "--slurm-memory");
  // Slurm's own unit is the megabyte.
  if (!slurm.memory.empty() && memory < uint64_t{1} << 20) {
    throw InputError(fmt::format("--slurm-memory cannot be \"{}\"", slurm.memory),
                     "give it a unit, like 16G");
  }
  require_slurm();
  return SlurmRequest{slurm.cpus, memory, slurm.options};
}

}  // namespace

SharedPlace shared_place(const SharedCacheOptions& options) {
  SharedPlace place{options.location, options.read_only};
  if (place.location.empty()) place.location = trim(get_env("KERNMILL_SHARED_CACHE"));
  if (place.location == "none") place.location.clear();
  const std::string switched = lower(trim(get_env("KERNMILL_SHARED_CACHE_READ_ONLY")));
  if (!is_one_of(switched, {"", "0", "false", "1", "true"})) {
    throw InputError(fmt::format("KERNMILL_SHARED_CACHE_READ_ONLY cannot be \"{}\"", switched),
                     "set it to 1 or 0");
  }
  place.read_only = place.read_only || is_one_of(switched, {"1", "true"});
  if (!place.location.empty()) open_remote(place.location, place.read_only);  // for its errors
  return place;
}

Machines parse_machines(const CellOptions& options, std::chrono::steady_clock::time_point start) {
  const BuildOptions& build = options.build;
  Machines machines{.shared = shared_place(build.shared_cache),
                    .slurm = slurm_request(options),
                    .slurm_shards = build.slurm.shards == 0 ? kDefaultShards : build.slurm.shards};
  if (!build.shard.empty()) machines.shard = parse_shard(build.shard);
  if (!build.deadline.empty()) {
    const double seconds = deadline_seconds(build.deadline);
    const auto after = [&](double wait) {
      return start + std::chrono::milliseconds(static_cast<int64_t>(wait * 1000));
    };
    machines.deadline = after(seconds);
    if (machines.shared.takes_results()) {
      machines.stop_at = after(seconds - std::min(seconds / 10, kUploadSeconds));
    }
  }
  return machines;
}

std::string try_shared_place(const SharedPlace& place) {
  const auto remote = open_remote(place.location, place.read_only);
  const std::string name = fmt::format("{}/check", kCacheLayout);
  const std::string sent = "kernmill can write here\n";
  std::string received;
  try {
    if (!place.read_only) remote->put(name, sent);
    remote->get(name, [&](std::string_view piece) {
      if ((received += piece).size() > sent.size()) throw Error("it answers with another file");
    });
    if (!place.read_only && received != sent) throw Error("it does not give back what it was sent");
  } catch (const Error& error) {
    throw Error(fmt::format("the shared cache {} does not work: {}", remote->where(), error.what()),
                place.read_only
                    ? "check the place and the credentials"
                    : "check the place and the credentials, or add --shared-cache-read-only");
  }
  return remote->where();
}

Value shared_cache_json(const SharedCache& cache) {
  const SharedTally tally = cache.tally();
  return Value::table()
      .set("location", cache.where())
      .set("read_only", cache.read_only())
      .set("hits", tally.hits)
      .set("misses", tally.misses)
      .set("stored", tally.stored)
      .set("unstored", tally.unstored)
      .set("lost", tally.lost)
      .set("errors", tally.errors)
      .set("downloaded", tally.downloaded)
      .set("uploaded", tally.uploaded);
}

void print_shared_cache(const SharedCache& cache) {
  const SharedTally tally = cache.tally();
  if (tally.hits + tally.misses + tally.stored + tally.errors > 0) {
    console::print(fmt::format("shared cache: {} found, {} stored; {} down, {} up",
                               count_of(tally.hits, "step"), tally.stored,
                               format_size(tally.downloaded), format_size(tally.uploaded)));
  }
  Strings faults;
  if (tally.lost > 0) {
    faults.push_back(count_of(tally.lost, "missing or damaged output") + " had to be made again");
  }
  if (tally.unstored > 0)
    faults.push_back(count_of(tally.unstored, "step") + " could not be stored");
  if (tally.errors > 0) {
    faults.push_back(
        fmt::format("{} failed ({})", count_of(tally.errors, "request"), tally.last_error));
  }
  if (!faults.empty()) console::warning(fmt::format("{}: {}", cache.where(), join(faults, "; ")));
}

}  // namespace km

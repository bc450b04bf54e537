// The flags that spread a build over machines or over runs, checked.
#pragma once

#include "engine/shared_cache.hpp"
#include "engine/slurm.hpp"
#include "formats/document.hpp"
#include "pipeline/options.hpp"

namespace km {

struct SharedPlace {
  std::string location;  // empty if there is none; it may hold a password
  bool read_only = false;
  bool takes_results() const { return !location.empty() && !read_only; }
};

struct Shard {
  unsigned index = 0;  // from 1
  unsigned count = 0;
};

struct Machines {
  SharedPlace shared;
  std::optional<Shard> shard;
  std::optional<std::chrono::steady_clock::time_point> deadline;
  // When to stop the steps, so that their results can still be uploaded.
  std::optional<std::chrono::steady_clock::time_point> stop_at;
  std::optional<SlurmRequest> slurm;
  unsigned slurm_shards = 0;
};

// From the flags, else the environment. Both throw InputError, and reach no server.
SharedPlace shared_place(const SharedCacheOptions& options);
Machines parse_machines(const CellOptions& options, std::chrono::steady_clock::time_point start);

// Reads from it and, unless it is read-only, writes. Returns its name for messages, or throws.
std::string try_shared_place(const SharedPlace& place);

Value shared_cache_json(const SharedCache& cache);
// Prints nothing if it was not used.
void print_shared_cache(const SharedCache& cache);

}  // namespace km
